#pragma once

#include <memory>
#include <optional>
#include <string>
#include <unordered_map>

#include "graftwork/formats/onnx/inference.h"
#include "internal/runtime/session.h"
#include "internal/tensor/spill.h"

namespace graftwork::surgery {

class NodeRunner;

struct EvaluationOptions {
  bool reads_shapes = true;  ///< Whether Shape and Size look at values that are not constant.

  bool trusts_names = false;  ///< See `Inference`.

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

  /// Why a node that reads only constants has no result; empty for any other node.
  std::string obstacle(const Node& node) const;

  /// Empty unless the runtime was needed and could not be loaded.
  std::string runtime_failure() const;

 protected:
  void refine(const Node& node) override;

 private:
  void refine_shapes(const Node& node);
  bool evaluate_lazily(const Node& node);
  bool evaluate_shape_arithmetic(const Node& node);
  void evaluate_on_runtime(const Node& node);

  bool reads_shapes_;
  std::unique_ptr<NodeRunner> runner_;
  TensorStore store_;
  std::unordered_map<const Value*, int> lazy_depths_;
  std::unordered_map<const Node*, std::string> obstacles_;
};

}  // namespace graftwork::surgery
