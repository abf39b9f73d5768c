#include "internal/tensor/spill.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <mutex>
#include <utility>

#include "internal/base/file.h"
#include "internal/base/scratch.h"
#include "tensor/derived_source.h"

namespace graftwork {
namespace {

constexpr uint64_t kLargestInMemory = 4096;
constexpr uint64_t kSpilledAtOnce = uint64_t{8} << 20;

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

/// Safe to use from several threads.
class SpillFile {
 public:
  SourcePtr keep(const ByteSource& source, uint64_t offset, uint64_t size) {
    if (size <= kLargestInMemory) {
      return memory_source(source.read_string(offset, size));
    }
    const uint64_t start = reserve(size);
    for (uint64_t done = 0; done < size; done += kSpilledAtOnce) {
      const Scratch buffer(std::min(kSpilledAtOnce, size - done));
      source.read(offset + done, buffer.bytes());
      transfer_all(::pwrite, *file_, start + done, buffer.bytes());
    }
    return std::make_shared<StoredSource>(file_, start, size);
  }

 private:
  uint64_t reserve(uint64_t size) {
    const std::scoped_lock lock(mutex_);
    if (!file_) {
      file_ = open_unnamed_file();
    }
    return std::exchange(size_, size_ + size);
  }

  std::mutex mutex_;
  std::shared_ptr<const Descriptor> file_;
  uint64_t size_ = 0;
};

namespace {

class OrderedSource final : public DerivedSource {
 public:
  OrderedSource(SourcePtr scattered, std::shared_ptr<SpillFile> file)
      : DerivedSource(scattered->size(), depth_of(*scattered) + 1, 0),
        scattered_(std::move(scattered)),
        file_(std::move(file)),
        block_bytes_(scattered_->scattered_ranges().front().read_size(kSpilledAtOnce)) {}

 private:
  const ByteSource& block_at(uint64_t start) const {
    const std::scoped_lock lock(mutex_);
    SourcePtr& block = blocks_[start];
    if (!block) {
      block = file_->keep(*scattered_, start, std::min(block_bytes_, size() - start));
    }
    return *block;
  }

  void read_range(uint64_t offset, Bytes out) const override {
    while (!out.empty()) {
      const uint64_t within = offset % block_bytes_;
      const size_t length = std::min<uint64_t>(out.size(), block_bytes_ - within);
      block_at(offset - within).read(within, out.first(length));
      offset += length;
      out = out.subspan(length);
    }
  }

  SourcePtr scattered_;
  std::shared_ptr<SpillFile> file_;
  uint64_t block_bytes_;
  mutable std::mutex mutex_;
  mutable std::unordered_map<uint64_t, SourcePtr> blocks_;
};

}  // namespace

TensorStore::TensorStore() : file_(std::make_shared<SpillFile>()) {}

Tensor TensorStore::keep(const Tensor& tensor) {
  return tensor.with_source(file_->keep(*tensor.source(), 0, tensor.source()->size()));
}

Tensor TensorStore::in_order(const Tensor& tensor) {
  const SourcePtr& source = tensor.source();
  if (DerivedSource::scattered_row_bytes_of(*source) == 0 || source->size() == 0) {
    return tensor;
  }
  SourcePtr& ordered = ordered_[source.get()];
  if (!ordered) {
    ordered = std::make_shared<OrderedSource>(source, file_);
  }
  return tensor.with_source(ordered);
}

}  // namespace graftwork
