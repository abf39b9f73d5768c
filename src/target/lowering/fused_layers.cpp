// ONNX Runtime's fused activations, products and norms, as its CPU provider computes them.

#include "internal/rewrite/layers.h"
#include "target/lowering/lowering.h"

namespace graftwork::lowering {

using namespace rewrite;

namespace {

constexpr std::string_view kActivation = "activation";

Expr plus_if_given(const Expr& x, const Expr& more) { return more.is_given() ? x + more : x; }

/// The runtime sums in float32 before a norm, and a sum may be out of half precision's range.
Expr in_float32(const Expr& x) {
  return x.is_given() && bits_of(x.dtype()) == 16 ? cast(x, DType::Float32) : x;
}

/// Those of the plain operator, without the activation's.
Attributes own_attributes(const Node& node) {
  Attributes attributes(node.attributes().begin(), node.attributes().end());
  std::erase_if(attributes,
                [](const Attribute& each) { return each.name.starts_with(kActivation); });
  return attributes;
}

/// A Gemm has each parameter as an attribute, and a Conv a list of them.
Expr activated(const Expr& x, const Node& node) {
  const auto type = node.attribute_or<std::string>(kActivation, "");
  const auto list = node.attribute_or<std::vector<float>>("activation_params", {});
  if (type == "Clip" && list.size() == 2) {
    return clip(x, list[0], list[1]);
  }
  Attributes attributes;
  const std::array names = {"alpha", "beta", "gamma"};
  for (size_t index = 0; index < names.size(); ++index) {
    const Attribute* const own = node.attribute(std::string("activation_") + names[index]);
    if (index < list.size() || own != nullptr) {
      attributes.push_back({names[index], own != nullptr ? own->value : list[index]});
    }
  }
  return type.empty() ? x : op(type, {x}, attributes);
}

RuleResult unfuse_conv(const RuleMatch& match) {
  Exprs inputs = match.inputs();
  inputs.resize(match.input(2).is_given() ? 3 : 2);
  const Expr sums = op("Conv", inputs, own_attributes(match.root()));
  return activated(plus_if_given(sums, match.input(3)), match.root());
}

RuleResult unfuse_gemm(const RuleMatch& match) {
  return activated(op("Gemm", match.inputs(), own_attributes(match.root())), match.root());
}

RuleResult unfuse_matmul(const RuleMatch& match) {
  const Node& node = match.root();
  Exprs operands = match.inputs();
  for (size_t slot = 0; slot < 2; ++slot) {
    Expr& x = operands.at(slot);
    const char* const letter = slot == 0 ? "A" : "B";
    if (node.attribute_or<int64_t>(std::string("transBatch") + letter, 0) != 0) {
      x = move_axis(x, 0, -2);
    }
    if (node.attribute_or<int64_t>(std::string("trans") + letter, 0) != 0 && x.rank() > 1) {
      x = swap_last_axes(x);
    }
  }
  const Expr product = matmul(operands[0], operands[1]);
  const float alpha = node.attribute_or("alpha", 1.0F);
  return alpha == 1 ? product : product * alpha;
}

RuleResult unfuse_gelu(const RuleMatch& match) {
  const Node& node = match.root();
  const Expr x = plus_if_given(match.input(0), match.input(1));
  if (node.op.type == "QuickGelu") {
    return x * op("Sigmoid", {x * node.attribute_or("alpha", 1.702F)});
  }
  return node.op.type == "FastGelu" ? gelu_tanh(x) : gelu(x);
}

Expr normalized(const Expr& x, const Expr& weight, const Expr& bias, float epsilon) {
  return layer_norm(x, weight, bias.is_given() ? bias : expand(weight.like(0), shape_of(weight)),
                    epsilon);
}

/// The last output is the sum. The two before it are for training, and the runtime leaves them
/// unset.
RuleResult unfuse_skip_norm(const RuleMatch& match) {
  const Node& node = match.root();
  const bool is_rms = node.op.type == "SkipSimplifiedLayerNormalization";
  const float epsilon = node.attribute_or("epsilon", 1e-12F);
  Exprs wide;
  for (size_t slot = 0; slot < 5; ++slot) {
    wide.push_back(in_float32(match.input(slot)));
  }
  const Expr sum = plus_if_given(wide[0] + wide[1], wide[is_rms ? 3 : 4]);
  const Expr result = is_rms ? rms_normalize(sum, {-1}, epsilon) * wide[2]
                             : normalized(sum, wide[2], wide[3], epsilon);
  const DType dtype = match.input(0).dtype();
  return Exprs{cast(result, dtype), {}, {}, cast(sum, dtype)};
}

RuleResult unfuse_rms_norm(const RuleMatch& match) {
  const Node& node = match.root();
  const Expr x = match.input(0);
  const Expr weight = match.input(1);
  const auto axis = node.attribute_or<int64_t>("axis", -1);
  const Integers axes = axis == -1 ? Integers{-1} : axes_between(x.axis(axis), x.rank());
  const Expr wide = in_float32(x);
  const Expr mean_square = op_on_axes("ReduceMean", wide * wide, axes);
  const Expr root = op("Sqrt", {mean_square + node.attribute_or("epsilon", 1e-5F)});
  return Exprs{cast(wide / root, weight.dtype()) * weight, op("Reciprocal", {root})};
}

RuleResult unfuse_embedding(const RuleMatch& match) {
  const Expr tokens = match.input(0);
  const Expr mask = match.input(7);
  const Expr places = match.input(8).is_given() ? match.input(8) : positions(tokens);
  const Expr words = gather(match.input(2), tokens);
  Expr sum = words + gather(match.input(3), places);
  if (match.input(1).is_given()) {
    sum = sum + gather(match.input(4), match.input(1));
  }
  const Expr is_real = mask.is_given() ? cast(equal(mask, 1), DType::Int32) : tokens * 0;
  const float epsilon = match.root().attribute_or("epsilon", 1e-12F);
  return Exprs{normalized(sum, match.input(5), match.input(6), epsilon),
               reduce("ReduceSum", is_real, {1}), sum};
}

}  // namespace

std::vector<Rule> unfuse_layers() {
  const auto rule = [](const char* name, OneOf pattern, RuleResult (*rewrite)(const RuleMatch&)) {
    return Rule{.name = name, .pattern = std::move(pattern), .rewrite = rewrite};
  };
  return {rule("unfuse-conv", {"com.microsoft::FusedConv"}, unfuse_conv),
          rule("unfuse-gemm", {"com.microsoft::FusedGemm"}, unfuse_gemm),
          rule("unfuse-matmul", {"com.microsoft::FusedMatMul", "com.microsoft::TransposeMatMul"},
               unfuse_matmul),
          rule("unfuse-gelu",
               {"com.microsoft::BiasGelu", "com.microsoft::FastGelu", "com.microsoft::QuickGelu"},
               unfuse_gelu),
          rule("unfuse-skip-norm",
               {"com.microsoft::SkipLayerNormalization",
                "com.microsoft::SkipSimplifiedLayerNormalization"},
               unfuse_skip_norm),
          rule("unfuse-rms-norm", {"SimplifiedLayerNormalization"}, unfuse_rms_norm),
          rule("unfuse-embedding", {"com.microsoft::EmbedLayerNormalization"}, unfuse_embedding)};
}

}  // namespace graftwork::lowering
