#pragma once

#include <span>

#include "internal/rewrite/operators.h"

// The arithmetic of neural networks' layers, in the forms that runtimes recognise and fuse.
namespace graftwork::rewrite {

Expr softmax(const Expr& x, int64_t axis = -1);
Expr silu(const Expr& x);
Expr gelu(const Expr& x);
Expr gelu_tanh(const Expr& x);

/// x / sqrt(mean(x^2) + epsilon), in float32 if the squares might overflow.
Expr rms_normalize(const Expr& x, const Integers& axes, double epsilon);

/// (x - mean(x)) / sqrt(variance(x) + epsilon).
Expr standardize(const Expr& x, const Integers& axes, double epsilon);

/// x / sqrt(max(sum(x^2), floor)).
Expr l2_normalize(const Expr& x, const Integers& axes, double floor);

/// Over the last axis.
Expr layer_norm(const Expr& x, const Expr& weight, const Expr& bias, float epsilon);

/// 0, 1, 2 and so on for each place along an axis, as int64.
Expr positions(const Expr& x, int64_t axis = 1);

/// What a mask adds to a score that is not to count. It leaves room for a score and another mask.
double far_below_zero(DType dtype);

/// [queries, keys], to be added to scores: far below zero where the key is after the query.
Expr causal_mask(const Expr& query_positions, const Expr& key_positions, DType dtype);

/// From [batch, length, heads * size] to [batch, length, heads, size].
Expr split_heads(const Expr& x, int64_t heads);

/// From [batch, heads, length, size] to [batch, length, heads * size].
Expr merge_heads(const Expr& x);

/// Gives each of `heads` query heads the key or value head of its group, on axis 1.
Expr repeat_heads(const Expr& x, int64_t heads);

/// The keys are [batch, heads, size, length], and the others [batch, heads, length, size]. The mask
/// is added to the scores, and may be left out.
Expr dot_product_attention(const Expr& queries, const Expr& keys, const Expr& values,
                           const Expr& mask, double scale, double soft_cap = 0);

/// In float32, and shaped to broadcast over the heads. `positions` is [length] or [batch, length].
Expr rotary_angles(const Expr& positions, std::span<const double> frequencies);

/// Rotates each head of [batch, length, heads * size], pairing its two halves as Llama does. With a
/// `head_size`, only the start of each head that the angles cover.
Expr rotary_embedding(const Expr& x, const Expr& cos, const Expr& sin, int64_t head_size = 0);

}  // namespace graftwork::rewrite
