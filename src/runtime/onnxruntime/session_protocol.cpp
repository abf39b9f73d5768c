#include "internal/runtime/session_protocol.h"

#include "internal/tensor/tensor_message.h"

namespace graftwork::ort {

void send_options(const Channel& channel, const RuntimeOptions& options, bool optimize) {
  channel.send({{"library", options.library.string()},
                {"providers", options.providers},
                {"threads", options.threads},
                {"provider_library", options.provider_library.string()},
                {"provider_options", options.provider_options},
                {"session_entries", options.session_entries},
                {"optimize", optimize}});
}

std::pair<RuntimeOptions, bool> receive_options(const Channel& channel) {
  const Message message = channel.receive();
  RuntimeOptions options = {.library = message.at("library").get<std::string>(),
                            .providers = message.at("providers"),
                            .threads = message.at("threads"),
                            .provider_library = message.at("provider_library").get<std::string>(),
                            .provider_options = message.at("provider_options"),
                            .session_entries = message.at("session_entries")};
  return {std::move(options), message.at("optimize").get<bool>()};
}

void send_model(const Channel& channel, const SessionModel& model) {
  const auto* const in_memory = std::get_if<OnnxMessage>(&model);
  if (in_memory == nullptr) {
    channel.send({{"path", std::get<std::filesystem::path>(model).string()}});
    return;
  }
  Message locations = Message::array();
  for (const auto& [location, bytes] : in_memory->data_files) {
    locations.push_back(location);
  }
  channel.send({{"data_files", locations}});
  channel.send_bytes(in_memory->bytes);
  for (const auto& [location, bytes] : in_memory->data_files) {
    send_source(channel, *bytes);
  }
}

SessionModel receive_model(const Channel& channel) {
  const Message header = channel.receive();
  if (header.contains("path")) {
    return std::filesystem::path(header.at("path").get<std::string>());
  }
  OnnxMessage model = {channel.receive_bytes()};
  for (const Message& location : header.at("data_files")) {
    model.data_files.push_back({location, memory_source(channel.receive_bytes())});
  }
  return model;
}

void send_sample(const Channel& channel, const Sample& sample) {
  Message names = Message::array();
  for (const auto& [name, tensor] : sample) {
    names.push_back(name);
  }
  channel.send(names);
  for (const auto& [name, tensor] : sample) {
    send_tensor(channel, tensor);
  }
}

Sample receive_sample(const Channel& channel) {
  Sample sample;
  for (const Message& name : channel.receive()) {
    sample.push_back({name, receive_tensor(channel)});
  }
  return sample;
}

}  // namespace graftwork::ort
