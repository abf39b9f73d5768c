#include "internal/tensor/spill.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include "internal/base/scratch.h"

namespace graftwork {
namespace {

constexpr uint64_t kLargestInMemory = 4096;
constexpr uint64_t kSpilledAtOnce = uint64_t{4} << 20;

std::filesystem::path temporary_folder() {
  const char* const folder = std::getenv("TMPDIR");
  return folder != nullptr && *folder != '\0' ? folder : "/tmp";
}

Error failure(int error_number) {
  return Error::from_errno(error_number, "keep computed tensors there (TMPDIR picks the folder)",
                           temporary_folder());
}

std::shared_ptr<const Descriptor> open_unnamed_file() {
  std::string name = temporary_folder() / "graftwork-XXXXXX";
  Descriptor file(::mkostemp(name.data(), O_CLOEXEC));
  if (!file.is_open()) {
    throw failure(errno);
  }
  ::unlink(name.c_str());
  return std::make_shared<Descriptor>(std::move(file));
}

/// Repeats `pread` or `pwrite` until all the bytes have been moved.
template <typename Transfer>
void transfer_all(const Transfer& transfer, const Descriptor& file, uint64_t offset, Bytes bytes) {
  while (!bytes.empty()) {
    const ssize_t count =
        transfer(file.get(), bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (count < 0 && errno == EINTR) {
      continue;
    }
    if (count <= 0) {
      throw failure(count == 0 ? EIO : errno);
    }
    offset += count;
    bytes = bytes.subspan(count);
  }
}

class StoredSource final : public ByteSource {
 public:
  StoredSource(std::shared_ptr<const Descriptor> file, uint64_t start, uint64_t size)
      : ByteSource(size), file_(std::move(file)), start_(start) {}

 private:
  void read_range(uint64_t offset, Bytes out) const override {
    transfer_all(::pread, *file_, start_ + offset, out);
  }

  std::shared_ptr<const Descriptor> file_;
  uint64_t start_;
};

}  // namespace

Tensor TensorStore::keep(const Tensor& tensor) {
  const ByteSource& source = *tensor.source();
  if (source.size() <= kLargestInMemory) {
    return tensor.with_source(memory_source(source.read_string(0, source.size())));
  }
  if (!file_) {
    file_ = open_unnamed_file();
  }
  const uint64_t start = size_;
  size_ += source.size();
  for (uint64_t offset = 0; offset < source.size(); offset += kSpilledAtOnce) {
    const Scratch buffer(std::min(kSpilledAtOnce, source.size() - offset));
    source.read(offset, buffer.bytes());
    transfer_all(::pwrite, *file_, start + offset, buffer.bytes());
  }
  return tensor.with_source(std::make_shared<StoredSource>(file_, start, source.size()));
}

}  // namespace graftwork
