#include "surgery/fusing/hidden_keys.h"

#include <algorithm>
#include <functional>
#include <unordered_set>

#include "internal/graph/operators.h"

namespace graftwork::rules {
namespace {

// Projections, heads, rotations and a cache take far fewer.
constexpr size_t kMostTracedValues = 128;

bool keeps_finite(const Node& node) {
  return is_one_of(node, {"Identity", "Cast", "Reshape", "Flatten", "Transpose", "Squeeze",
                          "Unsqueeze", "Expand", "Tile", "Slice", "Split", "Gather", "Concat"}) ||
         is_one_of(node, {"Add", "Sub", "Mul", "Neg", "Sin", "Cos", "MatMul", "Gemm", "Conv",
                          "RotaryEmbedding", "LayerNormalization", "RMSNormalization"});
}

bool is_projection(const Node& node) { return is_one_of(node, {"MatMul", "Gemm", "Conv"}); }

/// Goes back from `heads` through what keeps finite numbers finite, as far as `ends_at` allows.
/// Returns whether every way ended there, or at a constant, an integer or a cache.
bool trace_back(const Expr& heads, const std::function<bool(const Expr&)>& ends_at) {
  std::unordered_set<const Value*> seen;
  std::vector<Expr> pending = {heads};
  bool has_ended = true;
  while (!pending.empty() && seen.size() < kMostTracedValues) {
    const Expr x = without_scale(pending.back()).x;
    pending.pop_back();
    if (!x.is_float() || x.constant() || !seen.insert(x.value()).second || ends_at(x)) {
      continue;
    }
    const Node* const node = x.value()->producer();
    if (node == nullptr || !keeps_finite(*node)) {
      has_ended = false;
      continue;
    }
    for (const Expr& input : x.builder().exprs(node->inputs())) {
      // A cache holds the keys of earlier steps.
      if (input.is_given() && !(node->is("Concat") && input.value()->is_input())) {
        pending.push_back(input);
      }
    }
  }
  return has_ended && pending.empty();
}

}  // namespace

bool may_hide_nan_in_keys(const AttentionParts& parts) {
  if (std::ranges::all_of(parts.masks, [](const MaskTerm& each) { return each.bias.is_given(); })) {
    return false;
  }
  // NaN in one of these is in the values too.
  std::unordered_set<const Value*> shared = {parts.values.stored.value()};
  trace_back(parts.values.stored, [&](const Expr& x) {
    const bool is_projected =
        x.value()->producer() != nullptr && is_projection(*x.value()->producer());
    if (is_projected) {
      shared.insert(without_scale(operand(x, 0)).x.value());
    }
    return is_projected;
  });
  return !trace_back(parts.keys.stored, [&](const Expr& x) { return shared.contains(x.value()); });
}

}  // namespace graftwork::rules
