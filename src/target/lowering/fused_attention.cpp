// ONNX Runtime's attention and rotary embedding, as its CPU provider computes them. A node with an
// input or an attribute that is not handled here is left alone.

#include <algorithm>
#include <array>
#include <cmath>

#include "internal/rewrite/layers.h"
#include "target/lowering/lowering.h"

namespace graftwork::lowering {

using namespace rewrite;

namespace {

using Setting = std::pair<std::string_view, int64_t>;

// The values with which these attributes change nothing.
constexpr std::array<Setting, 9> kIdleSettings = {{{"causal", 1},
                                                   {"do_rotary", 0},
                                                   {"is_packed_batching", 0},
                                                   {"kv_cache_bit_width", 0},
                                                   {"past_present_share_buffer", 0},
                                                   {"qk_output", 0},
                                                   {"rotary_embedding_dim", 0},
                                                   {"sliding_window_cache", 0},
                                                   {"smooth_softmax", 0}}};

void require_plain(const Node& node, size_t most_inputs,
                   const std::vector<std::string_view>& known) {
  const auto further = node.inputs().subspan(std::min(most_inputs, node.inputs().size()));
  const auto is_handled = [&](const Attribute& each) {
    const auto* const number = each.get<int64_t>();
    const auto* const idle = std::ranges::find(kIdleSettings, each.name, &Setting::first);
    return std::ranges::count(known, each.name) != 0 ||
           (idle != kIdleSettings.end() && number != nullptr && *number == idle->second);
  };
  if (std::ranges::count(further, nullptr) != std::ssize(further) ||
      !std::ranges::all_of(node.attributes(), is_handled)) {
    throw unsupported("has an input or an attribute that no rule knows");
  }
}

bool is_set(const Node& node, std::string_view flag) {
  return node.attribute_or<int64_t>(flag, 0) == 1;
}

/// From [batch, length, heads * size] to [batch, heads, length, size].
Expr to_heads(const Expr& x, int64_t heads) {
  if (heads < 1 || x.rank() != 3 || x.fixed_size(2) % heads != 0) {
    throw unsupported("is not of whole heads");
  }
  return move_axis(split_heads(x, heads), 2, 1);
}

Expr scaled_scores(const Expr& queries, const Expr& keys, const Node& node) {
  const float scale = node.attribute_or("scale", 0.0F);
  const double usual = 1 / std::sqrt(static_cast<double>(queries.fixed_size(3)));
  // Scaling first keeps a half-precision product in range.
  return matmul(queries * (scale != 0 ? scale : usual), swap_last_axes(keys));
}

/// Whether each key is seen, shaped to broadcast over [batch, heads, queries, keys].
Expr padding_mask(const Expr& mask, const Expr& keys) {
  if (mask.rank() == 2 || mask.rank() == 3) {
    return unsqueeze(mask > 0, mask.rank() == 2 ? Integers{1, 2} : Integers{1});
  }
  if (mask.rank() != 1) {
    throw unsupported("has a mask of another rank");
  }
  // It has where each sequence ends and then, if it is twice as long, where each starts.
  const Expr batch = size_of(keys, 0);
  const Expr bounds = as_int64(concat({mask, mask * 0}));
  const auto part = [&](const Expr& first) {
    return unsqueeze(slice(bounds, {{0, first, first + batch, mask.ints({1})}}), {1, 2, 3});
  };
  const Expr places = positions(keys, 2);
  const Expr is_before_end = places < part(mask.ints({0}));
  return is_before_end & (places >= part(batch));
}

struct AttentionInputs {
  Expr queries;  ///< These three are [batch, heads, length, size].
  Expr keys;
  Expr values;
  Expr mask;
  Expr bias;
  Expr past_length;  ///< Left out if there is no past.
};

/// The runtime hides a key by adding `mask_filter_value`, and a future one by setting the lowest
/// number in that place. The last query sees every key, however many there are.
Expr attend(const AttentionInputs& given, const Node& node) {
  const auto& [queries, keys, values, mask, bias, past_length] = given;
  const double lowest = -largest_value(queries.dtype());
  const double filter = std::max<double>(node.attribute_or("mask_filter_value", -1e4F), lowest);
  Expr offsets =
      mask.is_given() ? where(padding_mask(mask, keys), queries.like(0), filter) : Expr();
  if (is_set(node, "unidirectional")) {
    const Expr places = unsqueeze(positions(queries, 2), {1});
    const Expr own_places = past_length.is_given() ? places + past_length : places;
    const Expr is_before_last = places < size_of(queries, 2) - 1;
    const Expr is_future = is_before_last & (own_places < positions(keys, 2));
    offsets =
        where(is_future, queries.like(lowest), offsets.is_given() ? offsets : queries.like(0));
  }
  Expr scores = scaled_scores(queries, keys, node);
  for (const Expr& term : {bias, offsets}) {
    scores = term.is_given() ? scores + term : scores;
  }
  return merge_heads(matmul(softmax(scores), values));
}

RuleResult unfuse_packed_attention(const RuleMatch& match) {
  const Node& node = match.root();
  require_plain(node, 6,
                {"num_heads", "unidirectional", "qkv_hidden_sizes", "scale", "mask_filter_value"});
  const auto heads = node.attribute_or<int64_t>("num_heads", 0);
  const Expr weights = match.input(1);
  const Expr past = match.input(4);
  const Expr product = matmul(match.input(0), weights);
  const Integers sizes =
      node.attribute_or("qkv_hidden_sizes", Integers(3, weights.fixed_size(1) / 3));
  const Exprs parts =
      split_sizes(match.input(2).is_given() ? product + match.input(2) : product, 2, sizes);
  Exprs each;
  for (const Expr& part : parts) {
    each.push_back(to_heads(part, heads));
    if (past.is_given() && each.size() > 1) {
      each.back() = concat({take(past, std::ssize(each) - 2), each.back()}, 2);
    }
  }
  const Expr result = attend({each.at(0), each.at(1), each.at(2), match.input(3), match.input(5),
                              past.is_given() ? size_of(past, 3) : Expr()},
                             node);
  if (is_unused(node.output(1))) {
    return result;
  }
  return Exprs{result, concat({unsqueeze(each[1], {0}), unsqueeze(each[2], {0})})};
}

RuleResult unfuse_multi_head_attention(const RuleMatch& match) {
  const Node& node = match.root();
  require_plain(node, 8, {"num_heads", "unidirectional", "scale", "mask_filter_value"});
  const auto heads = node.attribute_or<int64_t>("num_heads", 0);
  const Expr bias = match.input(3);
  const Expr past_keys = match.input(6);
  if (past_keys.is_given() && (node.output(1) == nullptr || node.output(2) == nullptr)) {
    return {};  // The runtime then reads memory that it has not set.
  }
  Exprs each;
  int64_t first = 0;
  for (size_t slot = 0; slot < 3; ++slot) {
    Expr x = match.input(slot);
    if (slot == 0 ||
        x.rank() != 4) {  // Keys and values in heads are from a cache, with their bias.
      const int64_t end = first + x.fixed_size(-1);
      x = to_heads(bias.is_given() ? x + slice(bias, 0, std::exchange(first, end), end) : x, heads);
    }
    const Expr past = slot == 0 ? Expr() : match.input(5 + slot);
    each.push_back(past.is_given() ? concat({past, x}, 2) : x);
  }
  const Expr past_length = past_keys.is_given() ? size_of(past_keys, 2) : Expr();
  return Exprs{
      attend({each[0], each[1], each[2], match.input(4), match.input(5), past_length}, node),
      each[1], each[2]};
}

/// `x` is [batch, heads, length, size], and `places` is [batch, length] or [1, length].
Expr rotated(const Expr& x, const Expr& places, const Expr& cosines, const Expr& sines,
             bool is_interleaved, int64_t width) {
  if (2 * cosines.fixed_size(1) != width) {
    throw unsupported("has a wider table than it rotates, which runtimes read in different ways");
  }
  const Expr cos = unsqueeze(gather(cosines, places), {1});
  const Expr sin = unsqueeze(gather(sines, places), {1});
  const Expr first = is_interleaved ? slice(x, 3, 0, width, 2) : slice(x, 3, 0, width / 2);
  const Expr second = is_interleaved ? slice(x, 3, 1, width, 2) : slice(x, 3, width / 2, width);
  const Exprs terms = {first * cos, second * sin, second * cos, first * sin};
  const Exprs halves = {terms[0] - terms[1], terms[2] + terms[3]};
  const Expr result =
      is_interleaved ? reshape(concat({unsqueeze(halves[0], {4}), unsqueeze(halves[1], {4})}, 4),
                               {0, 0, 0, width}, Zero::KeepsSize)
                     : concat(halves, 3);
  return width == x.fixed_size(3) ? result : concat({result, slice(x, 3, width)}, 3);
}

RuleResult unfuse_rotary_embedding(const RuleMatch& match) {
  const Node& node = match.root();
  require_plain(node, 4, {"interleaved", "num_heads", "rotary_embedding_dim", "scale"});
  const Expr x = match.input(0);
  const Expr ids = match.input(1);
  const auto given_width = node.attribute_or<int64_t>("rotary_embedding_dim", 0);
  const int64_t width = given_width != 0 ? given_width : 2 * match.input(2).fixed_size(1);
  if (node.attribute_or("scale", 1.0F) != 1 || width == 0) {
    return {};
  }
  const int64_t heads =
      given_width != 0 ? node.attribute_or<int64_t>("num_heads", 0) : x.fixed_size(-1) / width;
  const Expr in_heads = x.rank() == 3 ? to_heads(x, heads) : x;
  // One number is where the sequence starts.
  const Expr places = ids.rank() == 2 ? ids : unsqueeze(positions(in_heads, 2) + ids, {0});
  const Expr result =
      rotated(in_heads, places, match.input(2), match.input(3), is_set(node, "interleaved"), width);
  return x.rank() == 3 ? merge_heads(result) : result;
}

/// Each sequence's `fresh` entries go into its `past` at its own start, and zeros follow them.
Expr updated_cache(const Expr& past, const Expr& fresh, const Expr& starts, const Expr& length) {
  const Expr places = unsqueeze(iota(length), {0});
  const Expr count = size_of(fresh, 2);
  const Expr whole = past.is_given() ? concat({past, fresh}, 2) : fresh;
  const Expr among_fresh = size_of(whole, 2) - count + minimum(places - starts, count - 1);
  const Expr sources = unsqueeze(where(places < starts, places, among_fresh), {1, 3});
  const Expr shape = concat({size_of(fresh, 0), size_of(fresh, 1), length, size_of(fresh, 3)});
  const Expr picked = op("GatherElements", {whole, expand(sources, shape)}, {{"axis", 2}});
  const Expr result = where(unsqueeze(places < starts + count, {1, 3}), picked, 0);
  return with_shape(result, {-1, fresh.fixed_size(1), -1, fresh.fixed_size(3)});
}

RuleResult unfuse_group_query_attention(const RuleMatch& match) {
  const Node& node = match.root();
  require_plain(node, 9,
                {"num_heads", "kv_num_heads", "scale", "softcap", "local_window_size", "do_rotary",
                 "rotary_interleaved"});
  const auto heads = node.attribute_or<int64_t>("num_heads", 0);
  const auto groups = node.attribute_or<int64_t>("kv_num_heads", 0);
  if (groups < 1 || heads % groups != 0) {
    return {};
  }
  Exprs each =
      match.input(1).is_given()
          ? Exprs{to_heads(match.input(0), heads), to_heads(match.input(1), groups),
                  to_heads(match.input(2), groups)}
          : split_sizes(to_heads(match.input(0), heads + 2 * groups), 1, {heads, groups, groups});
  const Expr ends = reshape(as_int64(match.input(5)), {-1, 1}) + 1;
  const Expr starts = maximum(ends - size_of(each[0], 2), 0);
  const Expr own_places = starts + positions(each[0], 2);
  for (size_t slot = 0; slot < 2 && is_set(node, "do_rotary"); ++slot) {
    each[slot] = rotated(each[slot], own_places, match.input(7), match.input(8),
                         is_set(node, "rotary_interleaved"), 2 * match.input(7).fixed_size(1));
  }
  const Expr total = reshape(as_int64(match.input(6)), Integers{1});
  const Expr length =
      match.input(3).is_given() ? maximum(total, size_of(match.input(3), 2)) : total;
  const Expr keys = updated_cache(match.input(3), each[1], starts, length);
  const Expr values = updated_cache(match.input(4), each[2], starts, length);

  const Expr key_places = iota(length);
  const Expr query_places = unsqueeze(own_places, {1, 3});
  Expr is_seen = key_places <= minimum(query_places, unsqueeze(ends - 1, {1, 3}));
  const auto window = node.attribute_or<int64_t>("local_window_size", -1);
  if (window >= 0) {
    is_seen = is_seen & (key_places > query_places - static_cast<double>(window));
  }
  Expr scores = scaled_scores(each[0], repeat_heads(keys, heads), node);
  if (const float cap = node.attribute_or("softcap", 0.0F); cap > 0) {
    scores = op("Tanh", {scores / cap}) * cap;
  }
  Expr shares = softmax(where(is_seen, scores, -largest_value(scores.dtype())));
  shares = window >= 0 ? where(is_seen, shares, 0) : shares;  // A window may hold only padding.
  return Exprs{merge_heads(matmul(shares, repeat_heads(values, heads))), keys, values};
}

}  // namespace

std::vector<Rule> unfuse_attention() {
  const auto rule = [](std::string_view op, RuleResult (*rewrite)(const RuleMatch&)) {
    const char* const name = op.ends_with("Attention") ? "unfuse-attention" : "unfuse-rotary";
    return Rule{.name = name, .pattern = OneOf{op}, .rewrite = rewrite};
  };
  return {rule("com.microsoft::Attention", unfuse_packed_attention),
          rule("com.microsoft::MultiHeadAttention", unfuse_multi_head_attention),
          rule("com.microsoft::GroupQueryAttention", unfuse_group_query_attention),
          rule("com.microsoft::RotaryEmbedding", unfuse_rotary_embedding)};
}

}  // namespace graftwork::lowering
