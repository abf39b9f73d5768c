#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "internal/base/packet.h"
#include "internal/runtime/session.h"

// What the library and the ONNX Runtime worker say to each other:
//
//   library: the options; the worker replies with the runtime's version and providers
//   library: the model; the worker replies
//   library: a sample; the worker replies with the nanoseconds taken, then a sample; and so on
namespace graftwork::ort {

/// Either end of the connection. Weights and tensors pass in pieces, so their size is no limit.
struct Channel {
  std::function<void(std::string_view)> send;
  std::function<std::string()> receive;

  void send_options(const RuntimeOptions& options, bool optimize) const;
  std::pair<RuntimeOptions, bool> receive_options() const;

  void send_model(const SessionModel& model) const;
  SessionModel receive_model() const;

  void send_sample(const Sample& sample) const;
  Sample receive_sample() const;

  void send_reply(const worker::Packet& content = worker::Packet()) const;
  void send_failure(const Error& error) const;

  /// Throws the error if it is a failure.
  worker::Packet receive_reply() const;
};

}  // namespace graftwork::ort
