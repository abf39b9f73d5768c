#include <algorithm>

#include "internal/surgery/quantized.h"
#include "internal/surgery/queries.h"
#include "internal/tensor/cast.h"

namespace graftwork::rules {

using namespace rewrite;

namespace {

/// Reads the operands of one integer operator.
class Expansion {
 public:
  Expansion(const RuleMatch& match, const WeightForm& form) : match_(&match), form_(&form) {}

  RuleResult convolution() const {
    Exprs inputs = {triple(0), triple(3, 0)};
    if (input(8).is_given()) {
      inputs.push_back(bias(8, 1, 4));
    }
    return quantized(as("Conv", inputs, attributes_but()), 6);
  }

  RuleResult product() const { return quantized(as("MatMul", {triple(0), triple(3, -1)}), 6); }

  RuleResult gemm() const {
    const Node& node = match_->root();
    Exprs inputs = {triple(0), triple(3, node.attribute_or<int64_t>("transB", 0) != 0 ? 0 : 1)};
    Attributes attributes = attributes_but();
    if (input(6).is_given()) {
      inputs.push_back(bias(6, 1, 4));
      attributes.push_back({"beta", node.attribute_or("alpha", 1.0F)});
    }
    const Expr result = as("Gemm", inputs, attributes);
    return input(7).is_given() ? quantized(result, 7) : result;
  }

  RuleResult product_to_float() const {
    const Expr left = dequantized(input(0), input(2), input(4), -1, *form_);
    return plus(as("MatMul", {left, dequantized(input(1), input(3), input(5), -1, *form_)}), 6);
  }

  RuleResult dynamic_product() const {
    const Exprs parts = ops("DynamicQuantizeLinear", 3, {input(0)});
    return plus(as("MatMul", {op("DequantizeLinear", parts), triple(1, -1)}), 4);
  }

  RuleResult binary() const { return quantized(as(plain_type(), {triple(0), triple(3)}), 6); }

  RuleResult unary() const {
    const Node& node = match_->root();
    if (node.attribute_or<int64_t>("channels_last", 0) != 0) {
      return {};
    }
    return quantized(as(plain_type(), {triple(0)}, attributes_but("channels_last")), 3);
  }

  RuleResult join() const {
    Exprs parts;
    for (size_t slot = 2; slot < match_->root().inputs().size(); slot += 3) {
      parts.push_back(triple(slot));
    }
    return quantized(as("Concat", parts, attributes_but()), 0);
  }

  /// Cast(MatMulInteger(...)) * (input's scale * weight's scale), and the same with ConvInteger.
  RuleResult scaled_sums() const {
    for (const auto& [floats, scales] : either_order(result_of(*match_), "Mul")) {
      const Expr sums = made_by(floats, "Cast") != nullptr ? operand(floats, 0) : Expr();
      const Node* const convolution = made_by(sums, "ConvInteger");
      if (convolution == nullptr && made_by(sums, "MatMulInteger") == nullptr) {
        continue;
      }
      for (const auto& [own, of_weight] : either_order(scales, "Mul")) {
        if (!of_weight.constant() || own.constant() || !operand(sums, 1).constant() ||
            (convolution != nullptr && of_weight.constant()->element_count() != 1)) {
          continue;
        }
        const Exprs inputs = {
            dequantized(operand(sums, 0), own, operand(sums, 2), -1, *form_),
            dequantized(operand(sums, 1), of_weight, operand(sums, 3), -1, *form_)};
        return convolution == nullptr
                   ? op("MatMul", inputs)
                   : op("Conv", inputs,
                        {convolution->attributes().begin(), convolution->attributes().end()});
      }
    }
    return {};
  }

 private:
  Expr input(size_t slot) const { return match_->input(slot); }

  /// Codes, scale and zero point lie side by side.
  Expr triple(size_t first, int64_t axis = 1) const {
    return dequantized(input(first), input(first + 1), input(first + 2), axis, *form_);
  }

  /// Its scale is the product of the two operands'.
  Expr bias(size_t slot, size_t left_scale, size_t right_scale) const {
    const std::optional<Tensor> codes = input(slot).constant();
    const std::optional<Tensor> scales = input(right_scale).constant();
    if (!codes || !scales) {
      throw unsupported("has a bias that is not constant");
    }
    return as_float_constant(match_->builder(),
                             {{*codes,
                               scale_tensor(*scales, {input(left_scale).number()}, 1),
                               {},
                               std::ssize(codes->shape()) - 1},
                              scales->dtype(),
                              weight_name_of(*input(slot).value())});
  }

  Expr quantized(const Expr& x, size_t scale) const {
    if (!input(scale + 1).is_given()) {
      throw unsupported("has no zero point to tell its result's type");
    }
    return op("QuantizeLinear", {x, input(scale), input(scale + 1)});
  }

  Expr plus(const Expr& x, size_t slot) const {
    return input(slot).is_given() ? x + input(slot) : x;
  }

  Expr as(const std::string& type, const Exprs& inputs, const Attributes& attributes = {}) const {
    return match_->builder().add_as(match_->root(), {type}, inputs, attributes);
  }

  std::string plain_type() const {
    return match_->root().op.type.substr(std::string_view("QLinear").size());
  }

  Attributes attributes_but(std::string_view left_out = {}) const {
    Attributes attributes(match_->root().attributes().begin(), match_->root().attributes().end());
    std::erase_if(attributes, [&](const Attribute& each) { return each.name == left_out; });
    return attributes;
  }

  const RuleMatch* match_;
  const WeightForm* form_;
};

}  // namespace

std::vector<Rule> expand_integer_operators(const WeightForm& form) {
  const auto rule = [&](OneOf pattern, RuleResult (Expansion::*expand)() const) {
    return Rule{
        .name = "expand-integer-operator",
        .pattern = std::move(pattern),
        .rewrite = [=](const RuleMatch& match) { return (Expansion(match, form).*expand)(); }};
  };
  return {rule({"QLinearConv"}, &Expansion::convolution),
          rule({"QLinearMatMul"}, &Expansion::product),
          rule({"com.microsoft::QGemm"}, &Expansion::gemm),
          rule({"com.microsoft::MatMulIntegerToFloat"}, &Expansion::product_to_float),
          rule({"com.microsoft::DynamicQuantizeMatMul"}, &Expansion::dynamic_product),
          rule({"com.microsoft::QLinearAdd", "com.microsoft::QLinearMul"}, &Expansion::binary),
          rule({"com.microsoft::QLinearSigmoid", "com.microsoft::QLinearLeakyRelu",
                "com.microsoft::QLinearAveragePool", "com.microsoft::QLinearGlobalAveragePool"},
               &Expansion::unary),
          rule({"com.microsoft::QLinearConcat"}, &Expansion::join),
          rule({"Mul"}, &Expansion::scaled_sums)};
}

}  // namespace graftwork::rules
