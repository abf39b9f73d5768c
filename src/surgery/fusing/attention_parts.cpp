#include "surgery/fusing/attention_parts.h"

#include <algorithm>

#include "internal/analysis/shapes.h"
#include "surgery/rules/permutations.h"

namespace graftwork::rules {
namespace {

using namespace rewrite;

constexpr int kMostMasks = 3;
constexpr int kMostTransposes = 4;

// Adding this to a float32 score gives the same as putting it in the score's place.
constexpr double kOverwhelming = -1e30;

/// The heads that a group of query heads shares, if `x` repeats each of them for its group.
Expr without_repeats(const Expr& x) {
  const Expr groups = operand(x, 0);
  const Expr single = operand(groups, 0);
  if (made_by(x, "Reshape") == nullptr || made_by(groups, "Expand") == nullptr ||
      !single.has_rank() || single.rank() != 5 || single.size(2) != 1 || groups.rank() != 5) {
    return x;
  }
  const Expr shared = operand(single, 0);
  if ((made_by(single, "Unsqueeze") == nullptr && made_by(single, "Reshape") == nullptr) ||
      shared.rank() != 4 || !shared.size(1) || !groups.size(2) ||
      x.size(1) != shared.fixed_size(1) * groups.fixed_size(2)) {
    return x;
  }
  const auto is_kept = [&](int64_t axis) {
    const Dimension size = shared.dimension(axis);
    const int64_t place = axis < 2 ? axis : axis + 1;
    return are_declared_equal(size, single.dimension(place)) &&
           are_declared_equal(size, groups.dimension(place)) &&
           (axis == 1 || are_declared_equal(size, x.dimension(axis)));
  };
  return std::ranges::all_of(axes_between(0, 4), is_kept) ? shared : x;
}

Heads heads_behind(const Expr& operand_of_matmul, bool is_transposed) {
  Heads heads = {operand_of_matmul, axes_between(0, operand_of_matmul.rank())};
  if (is_transposed) {
    std::iter_swap(heads.permutation.rbegin(), heads.permutation.rbegin() + 1);
  }
  for (int step = 0; step < kMostTransposes; ++step) {
    const auto [x, factor] = without_scale(heads.stored);
    heads.factor *= factor;
    heads.stored = x;
    if (const Integers inner = permutation_of(made_by(x, "Transpose"));
        inner.size() == heads.permutation.size()) {
      heads.permutation = permute(inner, heads.permutation);
      heads.stored = operand(x, 0);
    } else if (heads.permutation == axes_between(0, 4) && made_by(x, "Reshape") != nullptr) {
      heads.stored = without_repeats(x);
    }
  }
  return heads;
}

bool are_all_private(Expr outer, const Expr& inner) {
  while (has_one_use(outer) && outer.value() != inner.value()) {
    outer = operand(outer, operand(outer, 0).constant() ? 1 : 0);
  }
  return has_one_use(outer);
}

/// Fills in the queries, the keys, the scale and the masks.
bool find_scores(const Expr& scores, AttentionParts& parts, int masks_left = kMostMasks) {
  const auto [product, scale] = without_scale(scores);
  if (made_by(product, "MatMul") != nullptr && are_all_private(scores, product)) {
    const Expr queries = operand(product, 0);
    if (queries.rank() != operand(product, 1).rank() || queries.rank() < 3) {
      return false;
    }
    parts.queries = heads_behind(queries, /*is_transposed=*/false);
    parts.keys = heads_behind(operand(product, 1), /*is_transposed=*/true);
    parts.scale = scale;
    return true;
  }
  std::vector<std::pair<Expr, MaskTerm>> ways;
  for (const auto& [inner, bias] : either_order(scores, "Add")) {
    ways.emplace_back(inner, MaskTerm{.bias = bias});
  }
  for (size_t slot = 1; slot <= 2 && made_by(scores, "Where") != nullptr; ++slot) {
    const Expr inner = operand(scores, 3 - slot);
    if (const auto fill = scalar_beside(operand(scores, slot), inner);
        fill && *fill <= kOverwhelming) {
      ways.emplace_back(inner, MaskTerm{{}, operand(scores, 0), slot == 1, *fill});
    }
  }
  for (const auto& [inner, mask] : ways) {
    // A fill hides the biases before it, and a sum of them would not.
    const int left = mask.bias.is_given() ? masks_left - 1 : 0;
    if (masks_left != 0 && has_one_use(scores) && find_scores(inner, parts, left)) {
      parts.masks.push_back(mask);
      return true;
    }
  }
  return false;
}

}  // namespace

std::optional<AttentionParts> find_attention(const Expr& y) {
  AttentionParts parts;
  Expr probabilities = operand(y, 0);
  if (!has_one_use(probabilities)) {
    return std::nullopt;
  }
  if (const Expr is_nan = operand(probabilities, 0);
      made_by(probabilities, "Where") != nullptr && made_by(is_nan, "IsNaN") != nullptr &&
      operand(is_nan, 0).value() == operand(probabilities, 2).value() &&
      scalar_beside(operand(probabilities, 1), is_nan) == 0 &&
      operand(is_nan, 0).value()->uses().size() == 2) {
    parts.zeroes_hidden_rows = true;
    probabilities = operand(is_nan, 0);
  }
  const Node* const softmax = made_by(probabilities, "Softmax");
  if (softmax == nullptr) {
    return std::nullopt;
  }
  const int64_t usual_axis = y.builder().opset() < 13 ? 1 : -1;
  const int64_t axis = softmax->attribute_or("axis", usual_axis);
  const int64_t rank = y.rank();
  if ((axis != -1 && axis != rank - 1) || !find_scores(operand(probabilities, 0), parts) ||
      parts.queries.stored.rank() != rank || operand(y, 1).rank() != rank) {
    return std::nullopt;
  }
  parts.values = heads_behind(operand(y, 1), /*is_transposed=*/false);
  return parts;
}

}  // namespace graftwork::rules
