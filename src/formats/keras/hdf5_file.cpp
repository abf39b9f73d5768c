#include "formats/keras/hdf5_file.h"

#include <algorithm>

#include "internal/base/checked.h"
#include "internal/base/installation.h"
#include "internal/formats/keras/hdf5_protocol.h"

namespace graftwork::keras {
namespace {

// Twice what gzip can reach, for float16 that is widened. More means data that was never written.
constexpr uint64_t kLargestExpansion = 2100;

struct DatasetFacts {
  Shape shape;
  uint64_t stored_bytes = 0;
  int64_t plain_offset = -1;  ///< Where it lies as float32, or -1 if it has to be decoded.
};

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(DatasetFacts, shape, stored_bytes, plain_offset)

Error libhdf5_crash(const std::string& deed) {
  return {ErrorCode::InvalidInput,
          "is probably damaged: libhdf5 crashed or hung on it, and its process " + deed};
}

}  // namespace

/// The last dataset that was asked for, as float32. It is read in whole elements.
class Hdf5File::DecodedSource final : public ByteSource {
 public:
  DecodedSource(Hdf5File& file, uint64_t size) : ByteSource(size), file_(&file) {}

 private:
  void read_range(uint64_t offset, Bytes out) const override {
    file_->worker_.talk(libhdf5_crash, [&](const Channel& channel) {
      channel.send({{"decode", offset}, {"size", out.size()}});
      file_->await_reply(channel);
      channel.receive_bytes({reinterpret_cast<char*>(out.data()), out.size()});
    });
  }

  Hdf5File* file_;
};

Hdf5File::Hdf5File(SourcePtr bytes)
    : bytes_(std::move(bytes)),
      worker_({find_installed("graftwork-hdf5-worker"), std::to_string(bytes_->size())}, {}) {
  worker_.talk(libhdf5_crash, [&](const Channel& channel) { await_reply(channel); });
}

template <typename Reply>
Reply Hdf5File::ask(const Message& request) {
  return worker_.talk(libhdf5_crash, [&](const Channel& channel) {
    channel.send(request);
    return await_reply(channel).get<Reply>();
  });
}

Message Hdf5File::await_reply(const Channel& channel) const {
  Message reply = receive_reply(channel);
  while (reply.contains("read")) {
    const uint64_t size = std::min(reply.at("size").get<uint64_t>(), worker::kLargestHdf5Read);
    channel.send_bytes(bytes_->read_string(reply.at("read"), size));
    reply = receive_reply(channel);
  }
  return reply;
}

bool Hdf5File::has(const std::string& path) { return ask<bool>({{"has", path}}); }

std::vector<std::string> Hdf5File::strings(const std::string& path, const std::string& attribute) {
  return ask<std::vector<std::string>>({{"strings", path}, {"attribute", attribute}});
}

Tensor Hdf5File::tensor(const std::string& path) {
  try {
    const auto [shape, stored_bytes, offset] = ask<DatasetFacts>({{"dataset", path}});
    const uint64_t size = dense_byte_size(DType::Float32, shape);
    if (divide_up(size, kLargestExpansion) > std::min(stored_bytes, bytes_->size())) {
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
