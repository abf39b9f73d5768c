#pragma once

#include "internal/quant/lazy_matrix.h"
#include "internal/rewrite/rule.h"
#include "quantization/placement.h"

namespace graftwork::quantization {

using rewrite::Expr;

/// Builds the quantized operands of one model's layers, each once. `original` is always a value of
/// the model that was calibrated, and `x` what stands for it in the one being built.
class Operands {
 public:
  struct Coded {
    Expr codes;
    Expr scales;
    Expr zeros;
  };

  struct Cost {
    uint64_t bytes = 0;
    std::function<std::optional<double>()> error;
  };

  Operands(const Recipe& recipe, const Ranges& ranges, const Placement& placement,
           std::span<const Weight* const> weights);

  /// Nodes now go before the rule's root.
  void move_to(const rewrite::RuleMatch& match) { match_ = &match; }

  /// As MatMulNBits takes it, or for a table GatherBlockQuantized.
  Coded blocks(const Weight& weight);

  /// [inputs, outputs], for a product of integers.
  Coded integer_matrix(const Weight& weight);

  /// Through a DequantizeLinear.
  Expr dequantized(const Weight& weight);

  /// Through arithmetic that a runtime folds as it loads the model.
  Expr folded(const Weight& weight);

  /// Divided by the weight's factors, if it has any.
  Expr divided(const Expr& x, const Weight& weight);

  /// The codes of a product's input, which has been divided.
  Coded quantized(const Expr& x, const Weight& weight, const Weight::Use& use);
  Expr dequantized(const Coded& coded);

  /// An input of a convolution, or of a node that the placement names.
  Expr rounded(const Expr& x, const Value* original);
  Expr rounded_result(const Expr& x, const Value* original);

  /// In the type that the target's Q/DQ nodes work in. ONNX Runtime's fuse only in float32.
  Expr widened(const Expr& x) const;

  InputGrid grid_of(const Value* original, DType float_type) const;

  /// In the main graph, so that every subgraph can read it.
  Expr constant(const Tensor& tensor, const std::string& name);

  const std::map<const Weight*, Cost>& costs() const { return costs_; }

  /// The Mul nodes of `divided`.
  const std::unordered_set<const Node*>& divisions() const { return divisions_; }

 private:
  /// A graph, a value in it, and which of its forms.
  using Key = std::tuple<const Graph*, const Value*, int>;

  const Coded& store(const Weight& weight, quant::CodeLayout layout, DType dtype,
                     const std::function<Tensor(const Tensor&)>& shaped, const Shape& scale_shape,
                     bool has_zero_points);
  Coded as_seen(const Weight& weight, const Shape& scale_shape, bool has_zero_points);
  Coded quantize(const Expr& x, const InputGrid& grid, const std::string& name);

  const Recipe* recipe_;
  const Ranges* ranges_;
  const Placement* placement_;
  const rewrite::RuleMatch* match_ = nullptr;
  std::shared_ptr<quant::RecentParts> recent_ = std::make_shared<quant::RecentParts>();
  std::map<const Value*, const Weight*> heads_;  ///< The products, by their origins.
  std::map<const Weight*, Coded> stored_;
  std::map<const Weight*, Cost> costs_;
  std::map<Key, Expr> values_;
  std::map<Key, Coded> codes_;
  std::unordered_set<const Node*> divisions_;
};

}  // namespace graftwork::quantization
