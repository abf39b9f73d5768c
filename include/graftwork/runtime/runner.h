#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "graftwork/graph/model.h"
#include "graftwork/runtime/options.h"

namespace graftwork {

struct RunnerOptions {
  RuntimeOptions runtime;

  /// Any tensors of the main graph, or "mark all". By default the model's outputs.
  std::vector<std::string> outputs;
  std::vector<std::string> exclude_outputs;

  /// Runs the graph node by node, to be compared: the runtime does not optimize it, random
  /// operators get seeds, and on a CPU each half-precision result is rounded.
  bool unoptimized = false;

  /// Two models that are run once each then draw the same numbers. `unoptimized` implies it.
  bool seeds_random_nodes = false;

  /// Keeps ONNX Runtime in a process of its own, so that its crash is an `Error`. `unoptimized` and
  /// `default_session` imply it.
  bool isolated = false;

  /// Hands the runtime the unchanged model, in a session with the default settings. A model that
  /// `SaveOptions::before_commit` got is loaded from its files.
  bool default_session = false;

  /// A longer run in ONNX Runtime's own process is an `Error`.
  std::optional<double> timeout_seconds;
};

/// Runs a model, which it neither changes nor needs afterwards, on ONNX Runtime or TensorFlow. One
/// that stands for an engine runs on TensorRT.
class Runner {
 public:
  Runner(const Model& model, const RunnerOptions& options);

  /// Takes the inputs that the model has, cast to its types, and passes over the others.
  RunResult run(const Sample& inputs) const;

  const RuntimeInfo& runtime() const { return runtime_; }
  const std::vector<std::string>& warnings() const { return warnings_; }

  /// What the runtime cannot run as it is written, and so got in another form, such as "bfloat16".
  const std::vector<std::string>& emulated() const { return emulated_; }

 private:
  void open(const RunnerOptions& options);
  void open_session(const RunnerOptions& options);
  bool emulate(const Error& refusal, const RunnerOptions& options);

  Model model_;
  bool fuses_quantizers_ = true;
  RuntimeInfo runtime_;
  std::function<void()> before_run_;
  std::function<RunResult(const Sample&)> run_session_;
  std::vector<std::string> emulated_;
  std::vector<std::string> warnings_;
};

}  // namespace graftwork
