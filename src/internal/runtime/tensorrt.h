#pragma once

#include <array>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "graftwork/base/execution.h"
#include "graftwork/runtime/options.h"
#include "internal/base/helper_process.h"

namespace graftwork {

/// An input or an output of a network or of an engine.
struct EnginePort {
  std::string name;
  DType dtype = DType::Undefined;
  Shape shape;  ///< -1 for a free size.
  bool is_shape_tensor = false;

  /// Of an engine's input: the smallest, optimal and largest shape or values in each profile.
  std::vector<std::array<Shape, 3>> ranges;
};

struct EnginePorts {
  std::vector<EnginePort> inputs;
  std::vector<EnginePort> outputs;
};

void from_json(const Message& message, EnginePort& port);
void from_json(const Message& message, EnginePorts& ports);

/// The user's TensorRT, in a Python process of its own. tensorrt_host.py has the steps.
class TensorRtProcess {
 public:
  /// Starts the first of the `providers` that is installed, unless the options name one. Throws
  /// `NotFound`, saying what to install, if none is.
  TensorRtProcess(const TensorRtOptions& options, Execution execution,
                  std::vector<std::string> providers = {"tensorrt", "tensorrt-rtx"});

  const std::string& provider() const { return provider_; }
  const RuntimeInfo& runtime() const { return runtime_; }
  bool has_gpu() const { return has_gpu_; }

  /// Those that it can build for, such as "SM86". Only TensorRT-RTX has any.
  const std::vector<std::string>& compute_capabilities() const { return compute_capabilities_; }

  /// After a crash it takes no more steps.
  bool has_ended() const { return worker_->has_ended(); }

  /// Throws, saying that `purpose` needs one, unless the machine has a GPU.
  void require_gpu(const std::string& purpose) const;

  /// A failure or a crash is an `Error` that names the `activity`, such as "building the engine".
  Message ask(const Message& request, const std::string& activity);

  /// What the latest step made, in an unnamed file in `folder`.
  SourcePtr fetch_result(const std::filesystem::path& folder);

  /// The reply has the `EnginePorts`, and whether it is "refittable".
  Message load_engine(const ByteSource& plan);

  /// On the loaded engine, with an input for each of its own.
  RunResult run(size_t profile, const Sample& inputs, const std::vector<EnginePort>& outputs);

 private:
  bool start(const std::string& python, const std::string& provider);
  Message await_reply(const Channel& channel, const std::string& activity) const;
  HelperProcess::Blame crash_while(const std::string& activity) const;

  Execution execution_;
  std::unique_ptr<HelperProcess> worker_;
  std::string provider_;
  RuntimeInfo runtime_;
  bool has_gpu_ = false;
  std::vector<std::string> compute_capabilities_;
};

/// An engine as a model of one node, so that it is run, compared and saved as models are.
Model engine_as_model(SourcePtr plan, const EnginePorts& ports, const std::string& provider);

/// Null unless `engine_as_model` made the model.
SourcePtr plan_of(const Model& model);

}  // namespace graftwork
