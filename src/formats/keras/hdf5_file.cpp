#include "formats/keras/hdf5_file.h"

#include <fmt/format.h>

#include <algorithm>

#include "internal/base/checked.h"
#include "internal/base/installation.h"
#include "internal/base/text.h"
#include "internal/formats/keras/hdf5_protocol.h"

namespace graftwork::keras {
namespace {

using worker::Packet;

// Twice what gzip can reach, for float16 that is widened. More means data that was never written.
constexpr uint64_t kLargestExpansion = 2100;

}  // namespace

/// The last dataset that was asked for, as float32. It is read in whole elements.
class Hdf5File::DecodedSource final : public ByteSource {
 public:
  DecodedSource(Hdf5File& file, uint64_t size) : ByteSource(size), file_(&file) {}

 private:
  void read_range(uint64_t offset, Bytes out) const override {
    const auto start = static_cast<int64_t>(offset);
    Packet reply = file_->ask(Packet().put(worker::kDecode).put(start).put(std::ssize(out)));
    const auto decoded = reply.take<std::string>();
    std::ranges::copy(bytes_of(decoded).first(std::min(decoded.size(), out.size())), out.begin());
  }

  Hdf5File* file_;
};

Hdf5File::Hdf5File(SourcePtr bytes)
    : bytes_(std::move(bytes)),
      worker_({find_installed("graftwork-hdf5-worker"), std::to_string(bytes_->size())}, {}) {
  await_reply();
}

Packet Hdf5File::ask(const Packet& request) {
  worker_.send(bytes_of(request.bytes()));
  return await_reply();
}

Packet Hdf5File::await_reply() {
  while (std::optional<std::string> message = worker_.receive()) {
    Packet reply(std::move(*message));
    const auto kind = reply.take<int64_t>();
    if (kind == worker::kDone) {
      return reply;
    }
    if (kind == worker::kFailed) {
      const auto code = static_cast<ErrorCode>(reply.take<int64_t>());
      throw Error(code, single_line(reply.take<std::string>()));
    }
    const auto offset = reply.take<int64_t>();
    const auto size = std::clamp<int64_t>(reply.take<int64_t>(), 0, worker::kLargestHdf5Read);
    worker_.send(bytes_of(bytes_->read_string(offset, size)));
  }
  throw Error(ErrorCode::InvalidInput,
              fmt::format("is probably damaged: libhdf5 crashed or hung on it, and its process {}",
                          worker_.wait()));
}

bool Hdf5File::has(const std::string& path) {
  return ask(Packet().put(worker::kHas).put(path)).take<int64_t>() != 0;
}

std::vector<std::string> Hdf5File::strings(const std::string& path, const std::string& attribute) {
  return ask(Packet().put(worker::kStrings).put(path).put(attribute)).take_list<std::string>();
}

Tensor Hdf5File::tensor(const std::string& path) {
  try {
    Packet reply = ask(Packet().put(worker::kDataset).put(path));
    const Shape shape = reply.take_list<int64_t>();
    const uint64_t stored = std::min<uint64_t>(reply.take<int64_t>(), bytes_->size());
    const auto offset = reply.take<int64_t>();
    const uint64_t size = dense_byte_size(DType::Float32, shape);
    if (divide_up(size, kLargestExpansion) > stored) {
      throw Error(ErrorCode::InvalidInput, "has less data than its shape needs");
    }
    if (size != 0 && offset >= 0) {
      return {DType::Float32, shape, slice_source(bytes_, offset, size)};
    }
    // Decoding it once is far cheaper than for each of the scattered reads of a transposition.
    return decoded_.keep({DType::Float32, shape, std::make_shared<DecodedSource>(*this, size)});
  } catch (const Error& error) {
    throw error.located({}, describe("weight", path));
  }
}

}  // namespace graftwork::keras
