#include "runtime/session_process.h"

#include <fmt/format.h>

#include "internal/base/installation.h"

namespace graftwork {
namespace {

constexpr std::string_view kCrashed = "ONNX Runtime crashed";

ort::Channel channel_to(ChildProcess& worker, const char* activity) {
  const auto receive = [&worker, activity] {
    std::optional<std::string> message = worker.receive();
    if (!message) {
      throw Error(ErrorCode::InvalidInput, fmt::format("{} while {} this model: its process {}",
                                                       kCrashed, activity, worker.wait()));
    }
    return std::move(*message);
  };
  return {[&worker](std::string_view message) { worker.send(bytes_of(message)); }, receive};
}

}  // namespace

bool is_a_crash(const Error& error) { return error.cause().starts_with(kCrashed); }

SessionProcess::SessionProcess(SessionModel model, RuntimeOptions options, bool optimize)
    : model_(std::move(model)), options_(std::move(options)), optimize_(optimize) {
  worker_ = start();
}

std::unique_ptr<ChildProcess> SessionProcess::start() {
  auto worker = std::make_unique<ChildProcess>(
      std::vector<std::string>{find_installed("graftwork-onnxruntime-worker")},
      std::vector<std::string>());
  const ort::Channel channel = channel_to(*worker, "loading");
  channel.send_options(options_, optimize_);
  worker::Packet reply = channel.receive_reply();
  runtime_ = {reply.take<std::string>(), reply.take<std::string>(), reply.take_list<std::string>()};
  channel.send_model(model_);
  channel.receive_reply();
  return worker;
}

RunResult SessionProcess::run(const Sample& inputs) {
  const std::scoped_lock lock(mutex_);
  if (!worker_ || worker_->has_ended()) {
    worker_ = start();
  }
  const ort::Channel channel = channel_to(*worker_, "running");
  try {
    channel.send_sample(inputs);
  } catch (const Error&) {
    worker_.reset();  // It waits for the rest of a sample that could not be read.
    throw;
  }
  const auto nanoseconds = channel.receive_reply().take<int64_t>();
  return {channel.receive_sample(), 1e-9 * static_cast<double>(nanoseconds)};
}

}  // namespace graftwork
