#pragma once

#include <optional>

#include "internal/surgery/queries.h"

namespace graftwork::rules {

/// Queries, keys or values as [batch, heads, length, size], or with no axis of heads.
struct Heads {
  Expr stored;                    ///< Before any Transpose and scale.
  rewrite::Integers permutation;  ///< From that to the usual order.
  double factor = 1;

  Dimension dimension(size_t axis) const { return stored.dimension(permutation.at(axis)); }
};

/// What is added to the scores: `bias`, or else `fill` where `condition` is `fills_if`.
struct MaskTerm {
  Expr bias;
  Expr condition;
  bool fills_if = true;
  double fill = 0;

  const Expr& shaped() const { return bias.is_given() ? bias : condition; }
};

/// softmax(scale * queries @ keys.T + masks) @ values
struct AttentionParts {
  Heads queries;
  Heads keys;
  Heads values;
  double scale = 1;
  std::vector<MaskTerm> masks;

  /// PyTorch gives zeros, and not NaN, for a query that may see no key.
  bool zeroes_hidden_rows = false;
};

/// For the result of the second MatMul. Nothing if others read the scores or the probabilities.
std::optional<AttentionParts> find_attention(const Expr& y);

}  // namespace graftwork::rules
