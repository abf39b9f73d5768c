#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "internal/base/output_file.h"
#include "internal/runtime/tensorrt.h"
#include "internal/tensor/file_source.h"
#include "internal/tensor/tensor_message.h"

namespace graftwork {
namespace {

constexpr const char* kTensorRtHost =
#include "runtime/tensorrt/tensorrt_host.py.inc"
    ;

constexpr int kMillisecondsBetweenReports = 200;

}  // namespace

void from_json(const Message& message, EnginePort& port) {
  port = {message.at("name"), parse_dtype(message.at("dtype").get<std::string>()),
          message.at("shape"), message.at("is_shape_tensor"),
          message.value("ranges", decltype(port.ranges)())};
}

void from_json(const Message& message, EnginePorts& ports) {
  message.at("inputs").get_to(ports.inputs);
  message.at("outputs").get_to(ports.outputs);
}

TensorRtProcess::TensorRtProcess(const TensorRtOptions& options, Execution execution,
                                 std::vector<std::string> providers)
    : execution_(std::move(execution)) {
  if (!options.provider.empty()) {
    providers = {options.provider};
  }
  const auto starts = [&](const std::string& provider) { return start(options.python, provider); };
  if (std::ranges::none_of(providers, starts)) {
    throw Error(ErrorCode::NotFound,
                fmt::format("the Python '{}' has no TensorRT; run `pip install {}`; the option "
                            "`python` names another",
                            options.python, fmt::join(providers, "` or `pip install ")));
  }
  for (const std::filesystem::path& library : options.plugins) {
    const InputFile exists(library);
    ask({{"step", "load_plugins"}, {"path", std::filesystem::absolute(library).string()}},
        fmt::format("loading the plugins of '{}'", library.string()));
  }
}

bool TensorRtProcess::start(const std::string& python, const std::string& provider) {
  if (provider != "tensorrt" && provider != "tensorrt-rtx") {
    throw Error(ErrorCode::InvalidArgument,
                "a native engine needs the provider tensorrt or tensorrt-rtx");
  }
  const bool is_rtx = provider == "tensorrt-rtx";
  provider_ = provider;
  runtime_ = {.name = is_rtx ? "TensorRT-RTX" : "TensorRT"};
  try {
    worker_ = std::make_unique<HelperProcess>(
        python, kTensorRtHost, std::vector<std::string>{"PYTHONDONTWRITEBYTECODE=1"});
  } catch (const Error& error) {
    throw Error(error.code(),
                fmt::format("{} '{}'; TensorRT needs a Python that has it", error.cause(), python));
  }
  const Message found =
      ask({{"step", "start"}, {"package", is_rtx ? "tensorrt_rtx" : "tensorrt"}}, "starting");
  if (found.is_null()) {
    return false;
  }
  found.at("version").get_to(runtime_.version);
  found.at("has_gpu").get_to(has_gpu_);
  found.at("compute_capabilities").get_to(compute_capabilities_);
  return true;
}

void TensorRtProcess::require_gpu(const std::string& purpose) const {
  if (!has_gpu_) {
    throw Error(ErrorCode::Unsupported,
                purpose + " needs an NVIDIA GPU with its driver, and this machine has none");
  }
}

HelperProcess::Blame TensorRtProcess::crash_while(const std::string& activity) const {
  return [this, activity](const std::string& deed) {
    return Error(ErrorCode::Unsupported,
                 fmt::format("{} crashed while {}: its process {}", runtime_.name, activity, deed));
  };
}

/// A build can take an hour, and reporting progress is how it is cancelled.
Message TensorRtProcess::await_reply(const Channel& channel, const std::string& activity) const {
  for (uint64_t waited = 0;
       execution_.on_progress && !channel.has_news_within(kMillisecondsBetweenReports);) {
    waited += kMillisecondsBetweenReports;
    execution_.on_progress({.activity = activity, .done = waited / 1000, .counts_bytes = false});
  }
  try {
    return receive_reply(channel);
  } catch (const Error& error) {
    throw Error(error.code(),
                fmt::format("{} failed while {}. {}", runtime_.name, activity, error.cause()));
  }
}

Message TensorRtProcess::ask(const Message& request, const std::string& activity) {
  return worker_->talk(crash_while(activity), [&](const Channel& channel) {
    channel.send(request);
    return await_reply(channel, activity);
  });
}

SourcePtr TensorRtProcess::fetch_result(const std::filesystem::path& folder) {
  const std::string activity = "handing over the result";
  OutputFile file(folder / "graftwork-result");  // It is never committed.
  worker_->talk(crash_while(activity), [&](const Channel& channel) {
    channel.send({{"step", "send_result"}});
    const uint64_t size = await_reply(channel, activity);
    file.reserve(size);
    for (uint64_t done = 0; done < size;) {
      const std::string piece = channel.receive_bytes();
      file.write(done, bytes_of(piece));
      done += piece.size();
    }
    await_reply(channel, activity);
  });
  return file_source(std::make_shared<InputFile>(file.staged_path()));
}

Message TensorRtProcess::load_engine(const ByteSource& plan) {
  const std::string activity = "loading the engine";
  require_gpu("loading an engine");
  return worker_->talk(crash_while(activity), [&](const Channel& channel) {
    channel.send({{"step", "load_engine"}});
    send_source(channel, plan);
    return await_reply(channel, activity);
  });
}

RunResult TensorRtProcess::run(size_t profile, const Sample& inputs,
                               const std::vector<EnginePort>& outputs) {
  const std::string activity = "running the engine";
  std::vector<std::string> names;
  std::ranges::transform(inputs, std::back_inserter(names), &NamedTensor::name);
  return worker_->talk(crash_while(activity), [&](const Channel& channel) {
    channel.send({{"step", "run"}, {"profile", profile}, {"names", names}});
    for (const NamedTensor& input : inputs) {
      send_tensor(channel, input.tensor);
    }
    RunResult result = {.seconds = await_reply(channel, activity)};
    for (const EnginePort& output : outputs) {
      result.outputs.push_back({output.name, receive_tensor(channel)});
    }
    await_reply(channel, activity);
    return result;
  });
}

}  // namespace graftwork
