// The public layers around attention: masks, the cache and rotary embedding.

#include <fmt/format.h>

#include <cmath>

#include "graftwork/network/layers.h"
#include "internal/rewrite/layers.h"
#include "network/state.h"

namespace graftwork::layers {
namespace {

using network::compute;
using rewrite::Expr;

/// The mask that is given, to be added, and the causal one if that is asked for.
Expr whole_mask(const Expr& query, const Expr& keys_by_head, Expr given, bool is_causal) {
  if (given.is_given() && given.dtype() == DType::Bool) {
    given = where(given, query.like(0), rewrite::far_below_zero(query.dtype()));
  }
  if (!is_causal) {
    return given;
  }
  const Expr key_count = take(shape_of(keys_by_head), 2);
  const Expr past = key_count - take(shape_of(query), 1);
  const Expr query_positions = rewrite::positions(query) + past;
  const Expr causal = rewrite::causal_mask(query_positions, iota(key_count), query.dtype());
  return given.is_given() ? causal + given : causal;
}

KeyValueCache by_head(const Variable& key, const Variable& value, const AttentionOptions& options,
                      const Location& where) {
  const auto split = [&](const Expr& x) {
    return move_axis(split_heads(x, options.key_heads != 0 ? options.key_heads : options.heads), 1,
                     2);
  };
  return {compute(where, split, key), compute(where, split, value)};
}

Variable attend(const Variable& query, const KeyValueCache& seen, const AttentionOptions& options,
                const Location& where) {
  const auto prepare = [&](const Expr& q, const Expr& k, const Expr& v, const Expr& mask) {
    return rewrite::Exprs{move_axis(split_heads(q, options.heads), 1, 2),
                          repeat_heads(swap_last_axes(k), options.heads),
                          repeat_heads(v, options.heads),
                          whole_mask(q, k, mask, options.is_causal)};
  };
  const std::vector<Variable> inputs =
      compute(where, prepare, query, seen.key, seen.value, options.mask);
  const float scale =
      options.scale.value_or(1 / std::sqrt(static_cast<float>(inputs[0].size(3, where))));
  const auto mix = [&](const Expr& q, const Expr& k, const Expr& v, const Expr& mask) {
    return dot_product_attention(q, k, v, mask, scale, options.soft_cap);
  };
  const PluginSpec plugin = {.name = "ScaledDotProductAttention",
                             .fields = {{"scale", scale}, {"divisor", 1.0F}}};
  return compute(
      where, rewrite::merge_heads,
      options.soft_cap != 0
          ? compute(where, mix, inputs[0], inputs[1], inputs[2], inputs[3])
          : network::plugin_or(plugin, where, mix, inputs[0], inputs[1], inputs[2], inputs[3]));
}

/// For each place, the real tokens up to and with it.
Expr real_counts(const Expr& padding_mask) {
  return rewrite::op("CumSum", {as_int64(padding_mask), padding_mask.scalar(1)});
}

Expr last_places(const Expr& all, const Expr& tokens) {
  const Expr total = size_of(all, 1);
  return slice(all, {{1, total - size_of(tokens, 1), total, all.ints({1})}});
}

}  // namespace

Variable positions(const Variable& x, int64_t axis, Location where) {
  return compute(where, [&](const Expr& input) { return rewrite::positions(input, axis); }, x);
}

Variable causal_mask(const Variable& query_positions, const Variable& key_positions, DType dtype,
                     Location where) {
  const auto mask = [&](const Expr& queries, const Expr& keys) {
    return rewrite::causal_mask(queries, keys, dtype);
  };
  return compute(where, mask, query_positions, key_positions);
}

Variable attention(const Variable& query, const Variable& key, const Variable& value,
                   const AttentionOptions& options, Location where) {
  return attend(query, by_head(key, value, options, where), options, where);
}

KeyValueCache past_input(Network& network, int64_t layer, int64_t key_heads, int64_t head_size,
                         Location where) {
  const auto input = [&](const char* part) {
    return network.input(fmt::format("past_key_values.{}.{}", layer, part), network.default_dtype(),
                         {"batch_size", key_heads, "past_sequence_length", head_size}, where);
  };
  return {input("key"), input("value")};
}

void mark_present(const KeyValueCache& present, int64_t layer, Location where) {
  Network network = present.key.network(where);
  network.mark_output(present.key, fmt::format("present.{}.key", layer), DType::Undefined, where);
  network.mark_output(present.value, fmt::format("present.{}.value", layer), DType::Undefined,
                      where);
}

CachedAttention cached_attention(const Variable& query, const Variable& key, const Variable& value,
                                 const KeyValueCache& past, const AttentionOptions& options,
                                 Location where) {
  const KeyValueCache fresh = by_head(key, value, options, where);
  const auto join = [](const Expr& old, const Expr& more) {
    return rewrite::concat({old, more}, 2);
  };
  const KeyValueCache present = {compute(where, join, past.key, fresh.key),
                                 compute(where, join, past.value, fresh.value)};
  return {attend(query, present, options, where), present};
}

Variable token_positions(const Variable& padding_mask, const Variable& tokens, Location where) {
  const auto count = [](const Expr& mask, const Expr& fresh) {
    return maximum(last_places(real_counts(mask), fresh) - 1, 0);
  };
  return compute(where, count, padding_mask, tokens);
}

Variable decoder_mask(const Variable& padding_mask, const Variable& tokens, int64_t window,
                      Location where) {
  const auto allow = [&](const Expr& mask, const Expr& fresh) {
    const Expr counts = real_counts(mask);
    const Expr keys = unsqueeze(counts, {1, 2});
    const Expr distances = unsqueeze(last_places(counts, fresh), {1, 3}) - keys;
    const Expr is_real = unsqueeze(rewrite::cast(mask, DType::Bool), {1, 2});
    const Expr is_seen = is_real & (distances >= 0);
    return window > 0 ? is_seen & (distances < static_cast<double>(window)) : is_seen;
  };
  return compute(where, allow, padding_mask, tokens);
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
  const auto cos_and_sin = [&](const Expr& places) {
    const Expr angles = rotary_angles(places, frequencies);
    return rewrite::Exprs{rewrite::cast(rewrite::op("Cos", {angles}), dtype),
                          rewrite::cast(rewrite::op("Sin", {angles}), dtype)};
  };
  const std::vector<Variable> table = compute(where, cos_and_sin, positions);
  return {table[0], table[1]};
}

Variable rotary_embedding(const Variable& x, const RotaryTable& table, Location where) {
  const auto rotate = [&](const Expr& heads, const Expr& cos, const Expr& sin) {
    return rewrite::rotary_embedding(heads, cos, sin, table.head_size);
  };
  return compute(where, rotate, x, table.cos, table.sin);
}

}  // namespace graftwork::layers
