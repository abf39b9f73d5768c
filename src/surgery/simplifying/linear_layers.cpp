#include <algorithm>

#include "internal/analysis/shapes.h"
#include "internal/formats/onnx/schema.h"
#include "internal/surgery/queries.h"
#include "internal/surgery/simplifications.h"

namespace graftwork::rules {
namespace {

using namespace rewrite;

constexpr int64_t kFirstOpsetWithGemmBroadcasting = 7;

/// The starts and then the ends of all axes, if a Pad with constant zeros makes `y`.
std::optional<Integers> zero_pads_of(const Expr& y) {
  const Node* const pad = made_by(y, "Pad");
  if (pad == nullptr || pad->attribute_or<std::string>("mode", "constant") != "constant" ||
      pad->attribute_or("value", 0.0F) != 0 ||
      (operand(y, 2).is_given() && uniform_value(operand(y, 2)) != 0)) {
    return std::nullopt;
  }
  const auto pads = constant_list(y, 1, "pads");
  const auto axes = constant_list(y, 3, "axes");
  if (!pads || !axes || axes->empty()) {
    return axes ? pads : std::nullopt;
  }
  Integers all(2 * y.rank());
  for (size_t index = 0; index < axes->size(); ++index) {
    all[y.axis((*axes)[index])] = pads->at(index);
    all[y.axis((*axes)[index]) + y.rank()] = pads->at(index + axes->size());
  }
  return all;
}

RuleResult pad_in_conv(RuleMatch& match) {
  const std::optional<Integers> outer = zero_pads_of(match.input(0));
  const size_t rank = outer ? outer->size() / 2 : 0;
  if (!outer || rank < 3 || std::ranges::min(*outer) < 0 ||
      match.root().attribute_or<std::string>("auto_pad", "").starts_with("SAME")) {
    return {};
  }
  Integers pads = match.root().attribute_or("pads", Integers(2 * (rank - 2)));
  for (size_t side = 0; side < 2; ++side) {
    const std::span added = std::span(*outer).subspan(side * rank, rank);
    if (added[0] != 0 || added[1] != 0 || pads.size() != 2 * (rank - 2)) {
      return {};
    }
    for (size_t axis = 2; axis < rank; ++axis) {
      pads[side * (rank - 2) + axis - 2] += added[axis];
    }
  }
  Exprs inputs = match.inputs();
  inputs.front() = operand(inputs.front(), 0);
  return match.root_with(inputs, {{"pads", pads}, {.name = "auto_pad"}});
}

bool is_matrix(const Expr& x) {
  // Runtimes look for a MatMul between Q/DQ nodes.
  const Node* const producer = x.value()->producer();
  return x.has_rank() && x.rank() == 2 && (producer == nullptr || !is_quantization(producer->op));
}

/// Gemm's bias may not enlarge the product.
bool is_bias_for(const Expr& bias, const Expr& product) {
  const auto fits = [&](int64_t axis) {
    return bias.size(axis) == 1 || are_equal(bias.dimension(axis), product.dimension(axis));
  };
  return bias.rank() <= 2 && std::ranges::all_of(axes_between(-bias.rank(), 0), fits);
}

RuleResult add_in_gemm(RuleMatch& match) {
  for (const auto& [product, bias] : either_order(result_of(match), "Add")) {
    if (made_by(product, "MatMul") != nullptr && has_one_use(product) && product.is_float() &&
        is_matrix(operand(product, 0)) && is_matrix(operand(product, 1)) &&
        is_bias_for(bias, product) && match.builder().opset() >= kFirstOpsetWithGemmBroadcasting) {
      return op("Gemm", {operand(product, 0), operand(product, 1), bias});
    }
  }
  return {};
}

}  // namespace

Rule fuse_pad_into_conv() {
  return {.name = "fuse-pad-into-conv", .pattern = OneOf{"Conv"}, .rewrite = pad_in_conv};
}

Rule fuse_gemm() { return {.name = "fuse-gemm", .pattern = OneOf{"Add"}, .rewrite = add_in_gemm}; }

}  // namespace graftwork::rules
