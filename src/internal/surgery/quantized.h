#pragma once

#include "internal/quant/linear.h"
#include "internal/rewrite/rule.h"

// Rules that take quantized operators apart, for `dequantize` and for TensorRT.
namespace graftwork {

/// The first node that computes on quantized values; null if there is none.
const Node* find_quantized_node(const Model& model);

/// Whether the node is one of the operators that make, read or compute on quantized values.
bool is_quantized_operator(const Node& node);

namespace rules {

struct StoredWeight {
  quant::LinearCodes stored;
  DType dtype = DType::Float32;  ///< Of the values that it stands for.
  std::string name;
  bool is_transposed = false;  ///< Whether the operator wants the transpose of that matrix.
};

/// Builds what stands for a weight. It may give up as a rule does.
using WeightForm = std::function<rewrite::Expr(rewrite::Builder&, const StoredWeight&)>;

/// A lazy float constant.
rewrite::Expr as_float_constant(rewrite::Builder& builder, const StoredWeight& weight);

/// Gives that form to a DequantizeLinear of constants, to the same as a Cast and a Mul, and to the
/// weights of MatMulNBits and GatherBlockQuantized, which become a MatMul and a Gather.
std::vector<rewrite::Rule> restate_weights(const WeightForm& form);

/// Writes QLinearConv, MatMulIntegerToFloat and their kin as float operators between Q/DQ nodes.
std::vector<rewrite::Rule> expand_integer_operators(const WeightForm& form);

/// The weight's form if all three are constants, and otherwise a DequantizeLinear.
rewrite::Expr dequantized(const rewrite::Expr& codes, const rewrite::Expr& scales,
                          const rewrite::Expr& zeros, int64_t axis, const WeightForm& form);

/// These give up unless the value is a constant.
Tensor known_tensor(const rewrite::Expr& x);
std::optional<Tensor> known_if_given(const rewrite::Expr& x);

/// The name of the constant behind a value, less the ending that quantizers add.
std::string weight_name_of(const Value& codes);

}  // namespace rules
}  // namespace graftwork
