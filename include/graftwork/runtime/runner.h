#pragma once

#include <memory>
#include <string>
#include <vector>

#include "graftwork/graph/model.h"
#include "graftwork/runtime/options.h"

namespace graftwork {

class Session;
class TensorFlowSession;

struct RunnerOptions {
  RuntimeOptions runtime;

  /// Any tensors of the main graph, or "mark all". By default the model's outputs.
  std::vector<std::string> outputs;
  std::vector<std::string> exclude_outputs;

  /// Runs the graph as it is written, to be compared: the runtime does not rewrite it, random
  /// operators get seeds, and on a CPU each half-precision result is rounded.
  bool literally = false;
};

/// Runs a model, which it neither changes nor needs afterwards, on ONNX Runtime or TensorFlow.
class Runner {
 public:
  Runner(const Model& model, const RunnerOptions& options);

  /// Takes the inputs that the model has, cast to its types, and passes over the others.
  RunResult run(const Sample& inputs) const;

  const RuntimeInfo& runtime() const { return runtime_; }
  const std::vector<std::string>& warnings() const { return warnings_; }

 private:
  void open(const RunnerOptions& options);

  Model model_;
  RuntimeInfo runtime_;
  std::function<void()> before_run_;
  std::shared_ptr<const Session> session_;
  std::shared_ptr<const TensorFlowSession> tensorflow_session_;
  std::vector<std::string> warnings_;
};

}  // namespace graftwork
