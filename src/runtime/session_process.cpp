#include "runtime/session_process.h"

#include <fmt/format.h>

#include <algorithm>
#include <climits>

#include "internal/base/installation.h"
#include "internal/runtime/session_protocol.h"

namespace graftwork {
namespace {

constexpr std::string_view kCrashed = "ONNX Runtime crashed";

HelperProcess::Blame crash_while(const char* activity) {
  return [activity](const std::string& deed) {
    return Error(ErrorCode::InvalidInput,
                 fmt::format("{} while {} this model: its process {}", kCrashed, activity, deed));
  };
}

}  // namespace

bool is_a_crash(const Error& error) { return error.cause().starts_with(kCrashed); }

SessionProcess::SessionProcess(SessionModel model, RuntimeOptions options, bool optimize)
    : model_(std::move(model)), options_(std::move(options)), optimize_(optimize) {
  worker_ = start();
}

std::unique_ptr<HelperProcess> SessionProcess::start() {
  auto worker = std::make_unique<HelperProcess>(
      std::vector<std::string>{find_installed("graftwork-onnxruntime-worker")},
      std::vector<std::string>());
  worker->talk(crash_while("loading"), [&](const Channel& channel) {
    ort::send_options(channel, options_, optimize_);
    runtime_ = receive_reply(channel);
    ort::send_model(channel, model_);
    receive_reply(channel);
  });
  return worker;
}

RunResult SessionProcess::run(const Sample& inputs, std::optional<double> timeout_seconds) {
  const std::scoped_lock lock(mutex_);
  if (is_out_of_step_ || worker_->has_ended()) {
    worker_ = start();
  }
  return worker_->talk(crash_while("running"), [&](const Channel& channel) -> RunResult {
    is_out_of_step_ = true;
    ort::send_sample(channel, inputs);
    if (timeout_seconds && !channel.has_news_within(static_cast<int>(
                               std::min<double>(*timeout_seconds * 1000, INT_MAX)))) {
      throw Error(ErrorCode::InvalidInput, "does not end in time on ONNX Runtime");
    }
    is_out_of_step_ = false;
    const double seconds = receive_reply(channel);
    return {ort::receive_sample(channel), seconds};
  });
}

}  // namespace graftwork
