// The streaming copier on many threads, for a build with TSan.

#include <gtest/gtest.h>
#include <unistd.h>

#include <array>

#include "graftwork/tensor/measure.h"
#include "graftwork/tensor/random.h"
#include "internal/tensor/cast.h"
#include "internal/tensor/file_source.h"
#include "internal/tensor/rope.h"
#include "internal/tensor/spill.h"
#include "internal/tensor/two_four.h"
#include "internal/tensor/view.h"

namespace graftwork {
namespace {

class Writer : public testing::Test {
 protected:
  void TearDown() override { std::filesystem::remove(path); }

  /// Every kind of lazy source, several of them over one file.
  SourcePtr mixed_sources() {
    const Tensor random = random_tensor(DType::Float32, {1024, 516}, {}, 1, "w");
    const Tensor stored = store.keep(random);
    Rope rope;
    rope.append("an odd header");
    for (const Tensor& tensor : {random, stored, prune_two_four(stored, 1),
                                 prune_two_four(stored, 516), cast_tensor(stored, DType::Float16),
                                 transpose_tensor(stored, std::array<int64_t, 2>{1, 0})}) {
      rope.append(tensor.source());
    }
    return std::move(rope).finish();
  }

  void write(const ByteSource& source, const Execution& execution) const {
    OutputFile file(path);
    ProgressMeter meter(execution, "writing", source.size());
    copy_to_file(source, file, execution, meter);
    file.commit();
  }

  TensorStore store;
  std::filesystem::path path =
      std::filesystem::temp_directory_path() / ("graftwork-writer-" + std::to_string(::getpid()));
};

TEST_F(Writer, ManyThreadsWriteWhatOneReads) {
  const SourcePtr source = mixed_sources();
  uint64_t done = 0;
  write(*source, {8, [&](const Progress& progress) { done = progress.done; }});
  EXPECT_EQ(done, source->size());
  const SourcePtr written = file_source(std::make_shared<InputFile>(path));
  EXPECT_TRUE(written->read_string(0, written->size()) == source->read_string(0, source->size()));
}

TEST_F(Writer, AFailureOnOneThreadStopsThemAll) {
  Rope rope;
  rope.append(mixed_sources());
  rope.append(unreadable_source(1, Error(ErrorCode::Io, "is gone")));
  rope.append(mixed_sources());
  EXPECT_THROW(write(*std::move(rope).finish(), {.threads = 8}), Error);
  EXPECT_FALSE(std::filesystem::exists(path));
}

TEST(Scans, ManyThreadsCountWhatOneDoes) {
  const Tensor tensor =
      prune_two_four(random_tensor(DType::Float16, {2048, 1024}, {2, 1}, 1, "w"), 1);
  const std::array requests = {ScanRequest{tensor, 1}};
  EXPECT_EQ(scan_tensors(requests, ScanDepth::CountZeros, {.threads = 8})[0].zeros, 1024 * 1024);
  EXPECT_EQ(summarize_tensor(tensor, {.threads = 8}).finite, 2048 * 1024);
  EXPECT_EQ(compare_tensors(tensor, tensor, {}, {.threads = 8}).differing, 0);
}

}  // namespace
}  // namespace graftwork
