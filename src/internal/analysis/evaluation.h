#pragma once

#include <memory>
#include <optional>
#include <string>
#include <unordered_map>

#include "graftwork/formats/onnx/inference.h"
#include "internal/analysis/work_budget.h"
#include "internal/runtime/session.h"
#include "internal/tensor/spill.h"

namespace graftwork {

namespace analysis {
class NodeRunner;
class SizeAlgebra;
}  // namespace analysis

struct EvaluationOptions {
  bool reads_shapes = true;  ///< Whether Shape and Size look at values that are not constant.

  /// See `Inference`. A size in a Reshape's target is then also taken not to be 0, or "copy".
  bool trusts_names = false;

  /// A Loop that never runs has no shapes to stack. Declarations need not care; rewrites must.
  bool allows_zero_trip_loops = false;

  /// The facts about a Loop's body are those of its first iteration.
  bool first_iteration_only = false;

  /// The facts only show whether the model is sound at its inputs' sizes, so sizes on which
  /// runtimes may differ are believed, and nothing large is computed.
  bool is_trial = false;

  /// Nothing is inferred until the caller hands nodes to `infer_new`.
  bool starts_empty = false;

  /// Without it, only rearrangements, casts and shape arithmetic are evaluated.
  std::optional<RuntimeOptions> runtime;
};

/// Inference that also works out every value that it can, without changing the model. Each result
/// sharpens the shapes after it, so one pass finds them all.
class Evaluation final : public Inference {
 public:
  /// Runs at once.
  explicit Evaluation(const Model& model, const EvaluationOptions& options = {});
  ~Evaluation() override;
  Evaluation(const Evaluation&) = delete;
  Evaluation& operator=(const Evaluation&) = delete;

  /// The branch that an If always takes; null if there is none.
  const Graph* taken_branch(const Node& node) const;

  /// False inside a branch that is never taken.
  bool may_run(const Node& node) const;

  /// Why a node that reads only constants has no result; empty for any other node.
  std::string obstacle(const Node& node) const;

  /// Empty unless the runtime was needed and could not be loaded.
  std::string runtime_failure() const;

 protected:
  void refine(const Node& node) override;
  void refine_inputs(const Graph& graph) override;

 private:
  void refine_loop(const Node& loop);
  void refine_shapes(const Node& node);
  bool evaluate_lazily(const Node& node);
  bool evaluate_shape_arithmetic(const Node& node);
  void evaluate_on_runtime(const Node& node);

  EvaluationOptions options_;
  analysis::WorkBudget budget_;
  std::unique_ptr<analysis::SizeAlgebra> algebra_;
  std::unique_ptr<analysis::NodeRunner> runner_;
  TensorStore store_;
  std::unordered_map<const Node*, std::string> obstacles_;
};

}  // namespace graftwork
