#include "internal/runtime/session_protocol.h"

#include <algorithm>

namespace graftwork::ort {
namespace {

using worker::Packet;
using Settings = std::map<std::string, std::string>;

constexpr uint64_t kPieceBytes = 1 << 20;

void put_settings(const Settings& settings, Packet& packet) {
  packet.put(std::ssize(settings));
  for (const auto& [key, value] : settings) {
    packet.put(key).put(value);
  }
}

Settings take_settings(Packet& packet) {
  Settings settings;
  for (auto left = packet.take<int64_t>(); left > 0; --left) {
    const auto key = packet.take<std::string>();
    settings.emplace(key, packet.take<std::string>());
  }
  return settings;
}

void send_bytes(const Channel& channel, const ByteSource& bytes) {
  channel.send(Packet().put(static_cast<int64_t>(bytes.size())).bytes());
  for (uint64_t offset = 0; offset < bytes.size(); offset += kPieceBytes) {
    channel.send(bytes.read_string(offset, std::min(kPieceBytes, bytes.size() - offset)));
  }
}

SourcePtr receive_bytes(const Channel& channel) {
  const auto size = static_cast<size_t>(Packet(channel.receive()).take<int64_t>());
  std::string bytes;
  bytes.reserve(size);
  while (bytes.size() < size) {
    bytes += channel.receive();
  }
  return memory_source(std::move(bytes));
}

}  // namespace

void Channel::send_options(const RuntimeOptions& options, bool optimize) const {
  Packet packet;
  packet.put(options.library.string()).put(options.providers).put(options.threads);
  packet.put(options.provider_library.string()).put(optimize ? 1 : 0);
  put_settings(options.provider_options, packet);
  put_settings(options.session_entries, packet);
  send(packet.bytes());
}

std::pair<RuntimeOptions, bool> Channel::receive_options() const {
  Packet packet(receive());
  RuntimeOptions options = {.library = packet.take<std::string>(),
                            .providers = packet.take_list<std::string>(),
                            .threads = static_cast<unsigned>(packet.take<int64_t>()),
                            .provider_library = packet.take<std::string>()};
  const bool optimize = packet.take<int64_t>() != 0;
  options.provider_options = take_settings(packet);
  options.session_entries = take_settings(packet);
  return {std::move(options), optimize};
}

void Channel::send_model(const SessionModel& model) const {
  const auto* const message = std::get_if<OnnxMessage>(&model);
  if (message == nullptr) {
    send(Packet().put(std::get<std::filesystem::path>(model).string()).bytes());
    return;
  }
  send(Packet().put("").put(std::ssize(message->data_files)).bytes());
  send(message->bytes);
  for (const auto& [location, bytes] : message->data_files) {
    send(location);
    send_bytes(*this, *bytes);
  }
}

SessionModel Channel::receive_model() const {
  Packet header(receive());
  if (const auto path = header.take<std::string>(); !path.empty()) {
    return std::filesystem::path(path);
  }
  OnnxMessage message = {receive()};
  for (auto left = header.take<int64_t>(); left > 0; --left) {
    message.data_files.push_back({receive(), receive_bytes(*this)});
  }
  return message;
}

void Channel::send_sample(const Sample& sample) const {
  send(Packet().put(std::ssize(sample)).bytes());
  for (const auto& [name, tensor] : sample) {
    send(Packet().put(name).put(static_cast<int64_t>(tensor.dtype())).put(tensor.shape()).bytes());
    send_bytes(*this, *tensor.source());
  }
}

Sample Channel::receive_sample() const {
  Sample sample;
  for (auto left = Packet(receive()).take<int64_t>(); left > 0; --left) {
    Packet header(receive());
    const auto name = header.take<std::string>();
    const auto dtype = static_cast<DType>(header.take<int64_t>());
    const Shape shape = header.take_list<int64_t>();
    sample.push_back({name, Tensor(dtype, shape, receive_bytes(*this))});
  }
  return sample;
}

void Channel::send_reply(const Packet& content) const {
  send(Packet().put("").bytes() + content.bytes());
}

void Channel::send_failure(const Error& error) const {
  Packet packet;
  packet.put(error.cause()).put(static_cast<int64_t>(error.code())).put(error.file().string());
  send(packet.bytes());
}

Packet Channel::receive_reply() const {
  Packet reply(receive());
  if (const auto cause = reply.take<std::string>(); !cause.empty()) {
    const auto code = static_cast<ErrorCode>(reply.take<int64_t>());
    throw Error(code, cause, reply.take<std::string>());
  }
  return reply;
}

}  // namespace graftwork::ort
