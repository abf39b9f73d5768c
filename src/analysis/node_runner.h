#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "graftwork/formats/onnx/inference.h"
#include "graftwork/graph/edit.h"
#include "internal/analysis/work_budget.h"
#include "internal/runtime/session.h"

namespace graftwork::analysis {

/// Evaluates single nodes on ONNX Runtime's CPU provider, so that no node can block another.
class NodeRunner {
 public:
  struct Outcome {
    std::vector<std::pair<const Value*, Tensor>> results;
    std::string obstacle;  ///< Why there are no results.
  };

  NodeRunner(const Model& model, const RuntimeOptions& options);

  /// Everything that the node reads must be constant.
  Outcome run(const Node& node, const Inference& facts, WorkBudget& budget);

  const std::string& load_failure() const { return load_failure_; }

 private:
  /// A session, or why there is none.
  struct Loaded {
    std::unique_ptr<Session> session;
    std::string failure;
  };

  std::string reason_to_leave(const Node& node, const Inference& facts, bool is_nested);
  std::string reason_to_leave(const Graph& graph, const Inference& facts);
  Model isolate(const Node& node, const Inference& facts, Sample& inputs) const;
  const Loaded& load(const Model& isolated);
  bool has_runtime();
  void release_memory(double bytes_used);
  bool leaves_float16(Model& isolated, Sample inputs, const Sample& outputs);
  Outcome evaluate(const Node& node, const Inference& facts, WorkBudget& budget);

  const Model* model_;
  RuntimeOptions options_;
  FunctionTable functions_;
  bool calls_are_bounded_;
  std::map<Operator, std::string> function_reasons_;
  std::unordered_map<std::string, Loaded> sessions_;  ///< By the model's bytes.
  double unreleased_bytes_ = 0;
  std::optional<bool> is_loaded_;
  std::string load_failure_;
};

}  // namespace graftwork::analysis
