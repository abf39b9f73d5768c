#include <cmath>

#include "graftwork/network/layers.h"
#include "network/state.h"

namespace graftwork::layers {
namespace {

using network::mistake;

Variable unsqueeze(const Variable& x, int64_t axis, const Location& where) {
  Network network = x.network(where);
  return network.op("Unsqueeze", {x, network.integers({axis})}, {}, where);
}

Variable length_of(const Variable& x, int64_t axis, const Location& where) {
  Network network = x.network(where);
  const Variable index = network.scalar(static_cast<double>(axis), DType::Int64, where);
  return network.op("Gather", {network.op("Shape", {x}, {}, where), index}, {}, where);
}

/// [batch, length, heads * size] as [batch, length, heads, size].
Variable split_heads(const Variable& x, int64_t heads, const Location& where) {
  const int64_t width = x.size(2, where);
  if (heads < 1 || width % heads != 0 ||
      x.type().shape.value_or(std::vector<Dimension>()).size() != 3) {
    throw mistake(where,
                  "is " + format_type(x.type()) + ", not [batch, length, heads * size] with " +
                      std::to_string(heads) + " heads",
                  describe("tensor", x.name()));
  }
  return reshape(x, {0, 0, heads, width / heads}, where);
}

/// Gives each query head the key or value head of its group.
Variable repeat_heads(const Variable& x, int64_t heads, const Location& where) {
  const int64_t own = x.size(1, where);
  if (heads % own != 0) {
    throw mistake(where, "the key heads must divide the query heads");
  }
  std::vector<int64_t> sources;
  for (int64_t head = 0; head < heads; ++head) {
    sources.push_back(head / (heads / own));
  }
  Network network = x.network(where);
  return own == heads
             ? x
             : network.op("Gather", {x, network.integers(sources)}, {{"axis", int64_t{1}}}, where);
}

Variable whole_mask(const Variable& query, const Variable& key, const AttentionOptions& options,
                    const Location& where) {
  if (!options.is_causal) {
    return options.mask;
  }
  const Variable past = length_of(key, 1, where) - Operand(length_of(query, 1, where), where);
  const Variable causal = causal_mask(positions(query, 1, where) + Operand(past, where),
                                      positions(key, 1, where), query.dtype(), where);
  return options.mask.is_given() ? causal + Operand(options.mask, where) : causal;
}

}  // namespace

Variable positions(const Variable& x, int64_t axis, Location where) {
  Network network = x.network(where);
  const Variable start = network.scalar(0, DType::Int64, where);
  return network.op("Range",
                    {start, length_of(x, axis, where), network.scalar(1, DType::Int64, where)}, {},
                    where);
}

Variable causal_mask(const Variable& query_positions, const Variable& key_positions, DType dtype,
                     Location where) {
  Network network = query_positions.network(where);
  const Variable is_later =
      network.op("Less", {unsqueeze(query_positions, -1, where), key_positions}, {}, where);
  // A quarter of the range leaves room for a score and another mask.
  return cast(is_later, dtype, where) * Operand(-largest_value(dtype) / 4, where);
}

Variable attention(const Variable& query, const Variable& key, const Variable& value,
                   const AttentionOptions& options, Location where) {
  const int64_t heads = options.heads;
  const int64_t key_heads = options.key_heads != 0 ? options.key_heads : heads;
  const Variable queries = transpose(split_heads(query, heads, where), {0, 2, 1, 3}, where);
  const Variable keys = repeat_heads(
      transpose(split_heads(key, key_heads, where), {0, 2, 3, 1}, where), heads, where);
  const Variable values = repeat_heads(
      transpose(split_heads(value, key_heads, where), {0, 2, 1, 3}, where), heads, where);
  const Variable mask = whole_mask(query, key, options, where);
  const float scale =
      options.scale.value_or(1 / std::sqrt(static_cast<float>(queries.size(3, where))));

  const auto build = [&] {
    const Variable scores = matmul(queries, keys, where) * Operand(scale, where);
    const Variable masked = mask.is_given() ? scores + Operand(mask, where) : scores;
    return Network::Variables{matmul(softmax(masked, -1, where), values, where)};
  };
  Network::Variables inputs = {queries, keys, values};
  if (mask.is_given()) {
    inputs.push_back(mask);
  }
  const PluginSpec plugin = {.name = "ScaledDotProductAttention",
                             .fields = {{"scale", scale}, {"divisor", 1.0F}}};
  const Variable mixed = query.network(where).plugin_or(plugin, inputs, build, where).front();
  return reshape(transpose(mixed, {0, 2, 1, 3}, where), {0, 0, heads * values.size(3, where)},
                 where);
}

std::vector<double> rotary_frequencies(int64_t head_size, double theta) {
  std::vector<double> frequencies;
  for (int64_t index = 0; index + 1 < head_size; index += 2) {
    frequencies.push_back(
        std::pow(theta, -static_cast<double>(index) / static_cast<double>(head_size)));
  }
  return frequencies;
}

RotaryTable rotary_table(const Variable& positions, const std::vector<double>& frequencies,
                         DType dtype, Location where) {
  Network network = positions.network(where);
  // The two axes of length one are those of the heads and of the pairs.
  const Variable places =
      unsqueeze(unsqueeze(cast(positions, DType::Float32, where), -1, where), -1, where);
  const Variable rates = network.constant(
      Tensor::from_numbers(DType::Float32, {std::ssize(frequencies)}, frequencies));
  const Variable angles = places * Operand(rates, where);
  return {cast(network.op("Cos", {angles}, {}, where), dtype, where),
          cast(network.op("Sin", {angles}, {}, where), dtype, where)};
}

Variable rotary_embedding(const Variable& x, const RotaryTable& table, Location where) {
  const int64_t pairs = table.cos.size(-1, where);
  const int64_t width = x.size(-1, where);
  const std::vector<Variable> halves =
      split(split_heads(x, pairs == 0 ? 0 : width / (2 * pairs), where), -1, {pairs, pairs}, where);
  const auto times = [&](size_t half, const Variable& factor) {
    return Operand(halves[half] * Operand(factor, where), where);
  };
  const Operand first_cos = times(0, table.cos);
  const Operand second_sin = times(1, table.sin);
  const Operand second_cos = times(1, table.cos);
  const Operand first_sin = times(0, table.sin);
  const Network::Variables rotated = {first_cos.variable - second_sin,
                                      second_cos.variable + first_sin};
  return reshape(x.network(where).op("Concat", rotated, {{"axis", int64_t{-1}}}, where),
                 {0, 0, width}, where);
}

}  // namespace graftwork::layers
