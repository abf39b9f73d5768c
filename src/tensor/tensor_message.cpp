#include "internal/tensor/tensor_message.h"

namespace graftwork {

void send_source(const Channel& channel, const ByteSource& bytes) {
  channel.send_bytes(bytes.size(), [&](uint64_t offset, std::span<char> piece) {
    bytes.read(offset, std::as_writable_bytes(piece));
  });
}

void send_tensor(const Channel& channel, const Tensor& tensor) {
  channel.send({{"dtype", name_of(tensor.dtype())}, {"shape", tensor.shape()}});
  send_source(channel, *tensor.source());
}

Tensor receive_tensor(const Channel& channel) {
  const Message header = channel.receive();
  SourcePtr bytes = memory_source(channel.receive_bytes());
  return {parse_dtype(header.at("dtype").get<std::string>()), header.at("shape").get<Shape>(),
          std::move(bytes)};
}

}  // namespace graftwork
