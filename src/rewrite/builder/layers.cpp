#include "internal/rewrite/layers.h"

#include <fmt/format.h>

#include <cmath>
#include <numbers>

// Where two operands both add nodes, one is named first, so that the order of the nodes does not
// depend on the compiler.
namespace graftwork::rewrite {
namespace {

constexpr int64_t kFirstOpsetWithSoftmaxOnOneAxis = 13;
constexpr int64_t kFirstOpsetWithLayerNormalization = 17;

/// Unlike `reduce`, it leaves a negative axis as it is, so that the nodes fit any rank.
Expr mean(const Expr& x, const Integers& axes) {
  return axes.empty() ? x : op_on_axes("ReduceMean", x, axes);
}

}  // namespace

Expr softmax(const Expr& x, int64_t axis) {
  if (axis != -1 && x.builder().opset() < kFirstOpsetWithSoftmaxOnOneAxis) {
    return move_axis(softmax(move_axis(x, axis, -1)), -1, axis);
  }
  return op("Softmax", {x}, {{"axis", axis}});
}

Expr silu(const Expr& x) { return x * op("Sigmoid", {x}); }

// More runtimes recognise these two forms than have the Gelu operator.

Expr gelu(const Expr& x) { return x * (op("Erf", {x / std::numbers::sqrt2}) + 1) * 0.5; }

Expr gelu_tanh(const Expr& x) {
  const Expr inner = (x + power(x, 3) * 0.044715) * std::sqrt(2 / std::numbers::pi);
  const Expr gate = op("Tanh", {inner}) + 1;
  return x * 0.5 * gate;
}

Expr rms_normalize(const Expr& x, const Integers& axes, double epsilon) {
  const Expr wide = bits_of(x.dtype()) < 32 ? cast(x, DType::Float32) : x;
  return cast(wide / op("Sqrt", {mean(wide * wide, axes) + epsilon}), x.dtype());
}

Expr standardize(const Expr& x, const Integers& axes, double epsilon) {
  return rms_normalize(x - mean(x, axes), axes, epsilon);
}

Expr l2_normalize(const Expr& x, const Integers& axes, double floor) {
  return x / op("Sqrt", {maximum(reduce("ReduceSum", x * x, axes, true), floor)});
}

Expr layer_norm(const Expr& x, const Expr& weight, const Expr& bias, float epsilon) {
  if (x.builder().opset() < kFirstOpsetWithLayerNormalization) {
    return standardize(x, {-1}, epsilon) * weight + bias;
  }
  return op("LayerNormalization", {x, weight, bias}, {{"epsilon", epsilon}});
}

Expr positions(const Expr& x, int64_t axis) { return iota(take(shape_of(x), axis)); }

double far_below_zero(DType dtype) { return -largest_value(dtype) / 4; }

Expr causal_mask(const Expr& query_positions, const Expr& key_positions, DType dtype) {
  const Expr is_future = unsqueeze(query_positions, {-1}) < key_positions;
  return cast(is_future, dtype) * far_below_zero(dtype);
}

Expr split_heads(const Expr& x, int64_t heads) {
  if (heads < 1 || x.rank() != 3 || x.fixed_size(2) % heads != 0) {
    throw Error(ErrorCode::InvalidInput,
                fmt::format("is {}, not [batch, length, heads * size] with {} heads",
                            format_type(declarable(x.type())), heads),
                {}, describe("tensor", x.value()->name()));
  }
  return reshape(x, {0, 0, heads, x.fixed_size(2) / heads}, Zero::KeepsSize);
}

Expr merge_heads(const Expr& x) {
  return reshape(move_axis(x, 1, 2), {0, 0, x.fixed_size(1) * x.fixed_size(3)}, Zero::KeepsSize);
}

Expr repeat_heads(const Expr& x, int64_t heads) {
  const int64_t own = x.fixed_size(1);
  if (heads % own != 0) {
    throw Error(ErrorCode::InvalidInput, "the key heads must divide the query heads");
  }
  Integers sources;
  for (int64_t head = 0; head < heads; ++head) {
    sources.push_back(head / (heads / own));
  }
  return own == heads ? x : gather(x, x.ints(sources), 1);
}

Expr dot_product_attention(const Expr& queries, const Expr& keys, const Expr& values,
                           const Expr& mask, double scale, double soft_cap) {
  const Expr products = matmul(queries, keys);
  const Expr scores =
      soft_cap != 0 ? op("Tanh", {products * (scale / soft_cap)}) * soft_cap : products * scale;
  return matmul(softmax(mask.is_given() ? scores + mask : scores), values);
}

Expr rotary_angles(const Expr& positions, std::span<const double> frequencies) {
  // The two new axes are those of the heads and of the pairs.
  const Expr places = unsqueeze(unsqueeze(cast(positions, DType::Float32), {-1}), {-1});
  return places * places.builder().constant(
                      Tensor::from_numbers(DType::Float32, {std::ssize(frequencies)}, frequencies));
}

Expr rotary_embedding(const Expr& x, const Expr& cos, const Expr& sin, int64_t head_size) {
  const int64_t pairs = cos.fixed_size(-1);
  const int64_t width = x.fixed_size(-1);
  const int64_t size = std::max(head_size, 2 * pairs);
  Integers sizes = {pairs, pairs, size - 2 * pairs};
  sizes.resize(sizes.back() != 0 ? 3 : 2);
  Exprs halves = split_sizes(split_heads(x, pairs == 0 ? 0 : width / size), -1, sizes);
  const Expr first_cos = halves[0] * cos;
  const Expr second_sin = halves[1] * sin;
  const Expr second_cos = halves[1] * cos;
  const Expr first_sin = halves[0] * sin;
  halves[0] = first_cos - second_sin;
  halves[1] = second_cos + first_sin;
  return reshape(concat(halves, -1), {0, 0, width}, Zero::KeepsSize);
}

}  // namespace graftwork::rewrite
