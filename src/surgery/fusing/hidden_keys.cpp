#include "surgery/fusing/hidden_keys.h"

#include <algorithm>
#include <unordered_set>

#include "internal/graph/operators.h"

namespace graftwork::rules {
namespace {

// Projections, heads, rotations and a cache take far fewer.
constexpr size_t kMostTracedValues = 128;

bool keeps_finite(const Node& node) {
  return is_one_of(node, {"Identity", "Cast", "Reshape", "Flatten", "Transpose", "Squeeze",
                          "Unsqueeze", "Expand", "Tile", "Slice", "Split", "Gather", "Concat"}) ||
         is_one_of(node, {"Add", "Sub", "Mul", "Neg", "MatMul", "Gemm", "Conv", "RotaryEmbedding",
                          "LayerNormalization", "RMSNormalization"});
}

/// Where the elements of some heads come from.
struct Trace {
  std::unordered_set<const Value*> values;
  bool may_hold_other_nan = false;
};

/// Goes back to `known`, or else as far as finite inputs give a finite result. A trace without
/// `known` ends at the first projection's input.
Trace trace_back(const Expr& heads, const Trace* known) {
  Trace trace;
  std::vector<Expr> pending = {heads};
  while (!pending.empty() && trace.values.size() < kMostTracedValues) {
    const Expr x = without_scale(pending.back()).x;
    pending.pop_back();
    const Node* const node = x.value()->producer();
    if (!x.is_float() || x.constant() || (known != nullptr && known->values.contains(x.value())) ||
        !trace.values.insert(x.value()).second ||
        (node != nullptr && is_one_of(*node, {"Sin", "Cos"}))) {
      continue;
    }
    if (node == nullptr || !keeps_finite(*node)) {
      trace.may_hold_other_nan = true;
      continue;
    }
    if (known == nullptr && is_one_of(*node, {"MatMul", "Gemm", "Conv"})) {
      trace.values.insert(without_scale(operand(x, 0)).x.value());
      continue;
    }
    for (const Expr& input : x.builder().exprs(node->inputs())) {
      // A cache holds the keys of earlier steps.
      if (input.is_given() && !(node->is("Concat") && input.value()->is_input())) {
        pending.push_back(input);
      }
    }
  }
  trace.may_hold_other_nan |= !pending.empty();
  return trace;
}

}  // namespace

bool may_hide_nan_in_keys(const AttentionParts& parts) {
  if (std::ranges::all_of(parts.masks, [](const MaskTerm& each) { return each.bias.is_given(); })) {
    return false;
  }
  const Trace values = trace_back(parts.values.stored, nullptr);
  return trace_back(parts.keys.stored, &values).may_hold_other_nan;
}

}  // namespace graftwork::rules
