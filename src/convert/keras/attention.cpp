#include <algorithm>
#include <cmath>

#include "convert/indexing.h"
#include "convert/keras/rules.h"
#include "internal/tensor/view.h"

namespace graftwork::keras {
namespace {

constexpr int64_t kMostHeads = 1 << 16;
constexpr double kMaskedScore = -1e9;
constexpr double kFusedMaskedScore = -0.7 * 3.38953e38;

// Minor versions of Keras 3.
constexpr int kFirstToDetachMasks = 8;
constexpr int kFirstToZeroInSoftmax = 10;
constexpr int kFirstToZeroInAttention = 16;

/// How masked scores are kept out of a softmax. They differ for a query that may see no key.
enum class ScoreMasking : uint8_t {
  Lower,    ///< Such a query attends to all alike, as far as rounding goes.
  Replace,  ///< Keras 3's fused attention. It attends to all alike.
  Zero,     ///< It attends to none.
};

Expr masked_softmax(const Expr& scores, const Expr& mask, ScoreMasking masking) {
  if (!mask.is_given()) {
    return softmax(scores);
  }
  if (masking == ScoreMasking::Lower) {
    return softmax(scores + where(mask, scores.like(0), kMaskedScore));
  }
  if (masking == ScoreMasking::Replace) {
    return softmax(where(mask, scores, kFusedMaskedScore));
  }
  return where(mask, softmax(where(mask, scores, kMaskedScore)), 0);
}

/// Either mask may be missing, and then the result is the other.
Expr both(const Expr& left, const Expr& right) {
  if (left.is_given() && right.is_given()) {
    return left & right;
  }
  return left.is_given() ? left : right;
}

/// [1, queries, keys], in which the first query sees the first key.
Expr visible_keys(const Expr& query, const Expr& value) {
  const Expr rows = unsqueeze(positions(query), {0, 2});
  return !(rows < positions(value));
}

/// A mask of [batch, steps] with a new axis, so that it fits [batch, queries, keys].
Expr with_axis(const Expr& mask, int64_t axis) {
  if (!mask.is_given()) {
    return {};
  }
  require_rank(mask, 2);
  return unsqueeze(mask, {axis});
}

Expr sequence_of(const Masked& input) {
  require_rank(input.data(), 3);
  return to_float(input.data());
}

/// Nothing if the argument is missing.
std::optional<Masked> tensor_argument(Call& call, size_t position, std::string_view name) {
  const Argument& argument = call.argument(position, {name});
  if (!argument.literal.is_null() && argument.tensors.size() != 1) {
    throw bad_setting(name, argument.literal);
  }
  return argument.tensors.empty() ? std::nullopt : std::optional(argument.tensors.front());
}

Expr mask_argument(Call& call, std::string_view name, const Expr& fallback = {},
                   size_t position = Call::kByKeyword) {
  const std::optional<Masked> given = tensor_argument(call, position, name);
  return given ? cast(given->data(), DType::Bool) : fallback;
}

bool detaches_masks(const Call& call) {
  return call.is_since_keras3(kFirstToDetachMasks) &&
         call.layer().class_name == "MultiHeadAttention";
}

/// [batch, 1 or heads, queries, keys], with sizes of 1 where it does not matter.
Expr multi_head_mask(Call& call, const Masked& query, const Masked& value, const Masked& key,
                     int64_t window) {
  // Once Keras detaches masks, it goes by the query's own whatever it is given.
  const Expr given = mask_argument(call, "query_mask", query.mask());
  Expr mask = with_axis(detaches_masks(call) ? query.mask() : given, 2);
  mask = both(mask, with_axis(mask_argument(call, "value_mask", value.mask()), 1));
  mask = both(mask, with_axis(mask_argument(call, "key_mask", key.mask()), 1));
  if (call.flag(Call::kByKeyword, "use_causal_mask")) {
    mask = both(mask, visible_keys(query.data(), value.data()));
  }
  if (window != 0) {
    const Expr distances =
        op("Abs", {unsqueeze(positions(query.data()), {0, 2}) - positions(value.data())});
    mask = both(mask, distances < static_cast<double>(window));
  }
  const size_t position = call.version() == 2 ? 3 : Call::kByKeyword;
  mask = both(mask, mask_argument(call, "attention_mask", {}, position));
  while (mask.is_given() && mask.rank() < 4) {
    mask = unsqueeze(mask, {-3});
  }
  return mask;
}

struct MultiHead {
  int64_t heads = 0;
  int64_t key_size = 0;
  int64_t value_size = 0;
  bool has_bias = true;
  bool has_dropout = false;
  int64_t key_heads = 0;
  bool has_gate = false;  ///< Its weights come before those of the values.
  int64_t window = 0;
  int64_t axes = 1;  ///< That it attends over: all between the batch and the features.

  size_t kernel_index(size_t projection) const { return projection * (has_bias ? 2 : 1); }

  /// To [batch, steps, heads, size].
  Expr project(Call& call, const Masked& input, size_t projection, const std::string& name,
               int64_t heads, int64_t size) const {
    require_rank(input.data(), axes + 2);
    const Expr x = axes == 1 ? to_float(input.data())
                             : convert::merge_axes(to_float(input.data()), 1, axes + 1);
    const size_t index = kernel_index(projection);
    const Tensor kernel = call.weight(index, {x.size(2).value_or(-1), heads, size});
    const int64_t width = heads * size;
    Expr y = matmul(
        x, call.parameter(name + "_kernel", reshape_tensor(kernel, {kernel.shape()[0], width})));
    if (has_bias) {
      y = y + call.parameter(name + "_bias",
                             reshape_tensor(call.weight(index + 1, {heads, size}), {width}));
    }
    return split_heads(y, heads);
  }

  /// From [batch, heads, queries, size]. The kernel's other axes are the output's shape.
  Expr combine(Call& call, const Expr& attended) const {
    const size_t index = kernel_index(has_gate ? 4 : 3);
    Shape shape(std::max<size_t>(call.layer().weights.at(index).shape().size(), 3), -1);
    shape[0] = heads;
    shape[1] = value_size;
    const Tensor kernel = call.weight(index, shape);
    Shape output(kernel.shape().begin() + 2, kernel.shape().end());
    const auto width = static_cast<int64_t>(count_elements(output));
    Expr y = matmul(
        merge_heads(attended),
        call.parameter("output_kernel", reshape_tensor(kernel, {heads * value_size, width})));
    if (has_bias) {
      y = y +
          call.parameter("output_bias", reshape_tensor(call.weight(index + 1, output), {width}));
    }
    output.insert(output.begin(), {0, 0});
    return output.size() == 3 ? y : reshape(y, output, Zero::KeepsSize);
  }

  Values operator()(Call& call) const {
    const Masked query = call.input();
    const std::optional<Masked> value = tensor_argument(call, 1, "value");
    if (!value) {
      throw unsupported("it is called without a value");
    }
    const Masked key = tensor_argument(call, 2, "key").value_or(*value);
    const bool returns_scores = call.flag(Call::kByKeyword, "return_attention_scores");
    const auto shared = [&](const Masked& input, size_t projection, const char* name,
                            int64_t size) {
      const Expr own = project(call, input, projection, name, key_heads, size);
      Integers sources = axes_between(0, heads);
      std::ranges::for_each(sources, [&](int64_t& head) { head /= heads / key_heads; });
      return key_heads == heads ? own : gather(own, own.ints(sources), 2);
    };
    const Expr queries = move_axis(project(call, query, 0, "query", heads, key_size), 1, 2);
    const Expr keys = move_axis(shared(key, 1, "key", key_size), 1, 3);
    const Expr values = move_axis(shared(*value, has_gate ? 3 : 2, "value", value_size), 1, 2);
    const Expr mask = multi_head_mask(call, query, *value, key, window);
    if (axes > 1 && (mask.is_given() || returns_scores)) {
      throw unsupported("on several axes, it is supported without masks and without its scores");
    }

    ScoreMasking masking = ScoreMasking::Lower;
    if (call.version() == 3 && !has_dropout && !returns_scores) {
      masking = ScoreMasking::Replace;
    } else if (call.is_since_keras3(kFirstToZeroInSoftmax)) {
      masking = ScoreMasking::Zero;
    }
    const Expr scores = matmul(queries, keys) * (1 / std::sqrt(key_size));
    const Expr shares = masked_softmax(scores, mask, masking);
    Expr attended = matmul(shares, values);
    if (has_gate) {
      attended =
          attended *
          op("Sigmoid", {move_axis(project(call, query, 2, "gate", heads, value_size), 1, 2)});
    }
    Expr output = combine(call, attended);
    if (axes > 1) {
      Exprs sizes = each_size_of(query.data(), 0, axes + 1);
      sizes.push_back(sizes_of(output, 2));
      output = reshape(output, concat(sizes));
    }
    Values results = {Masked(output, query.mask())};
    if (returns_scores) {
      results.emplace_back(shares);
    }
    if (detaches_masks(call)) {
      // Layers that run later see these tensors without their masks.
      for (const Masked& input : {query, *value, key}) {
        input.detach_mask();
      }
    }
    return results;
  }
};

LayerBuilder multi_head_attention(Settings& settings) {
  settings.ignore({"output_shape", "query_shape", "key_shape", "value_shape", "flash_attention"});
  const Shape axes = settings.integers("attention_axes", {1});
  if (axes != axes_between(1, std::ssize(axes) + 1) && axes != Shape{-2}) {
    throw bad_setting("attention_axes", settings.raw("attention_axes"));
  }
  const bool is_grouped = settings.layer().class_name == "GroupedQueryAttention";
  const int64_t key_size = settings.positive(is_grouped ? "head_dim" : "key_dim");
  const int64_t heads = settings.positive(is_grouped ? "num_query_heads" : "num_heads");
  const int64_t key_heads = settings.positive("num_key_value_heads", heads);
  if (heads % key_heads != 0 || heads > kMostHeads) {
    throw unsupported("its heads do not make whole groups, or are too many");
  }
  return MultiHead{.heads = heads,
                   .key_size = key_size,
                   .value_size = settings.positive("value_dim", key_size),
                   .has_bias = settings.flag("use_bias", true),
                   .has_dropout = settings.real("dropout", 0) > 0,
                   .key_heads = key_heads,
                   .has_gate = settings.flag("use_gate"),
                   .window = settings.integer("sliding_window", 0),
                   .axes = std::ssize(axes)};
}

/// [batch, queries, keys]. `mode` is "dot", "concat" or "additive".
Expr score(Call& call, const std::string& mode, bool has_scale, const Expr& query,
           const Expr& key) {
  const auto scaled = [&](const Expr& x, const Shape& shape) {
    return has_scale ? x * call.parameter("scale", call.weight(0, shape)) : x;
  };
  if (mode == "dot") {
    return scaled(matmul(query, move_axis(key, 1, 2)), {});
  }
  const Expr sums = unsqueeze(query, {2}) + unsqueeze(key, {1});
  if (mode == "additive") {
    return reduce("ReduceSum", scaled(op("Tanh", {sums}), {key.size(2).value_or(-1)}), {3}, false);
  }
  return reduce("ReduceSum", op("Tanh", {scaled(sums, {})}), {3}, false) *
         call.parameter("concat_score_weight", call.weight(has_scale ? 1 : 0, {}));
}

LayerBuilder single_head_attention(Settings& settings) {
  settings.ignore({"dropout"});
  const bool is_additive = settings.layer().class_name == "AdditiveAttention";
  const std::string mode =
      is_additive ? "additive" : settings.choice("score_mode", {"dot", "concat"});
  const bool has_scale = settings.flag("use_scale", is_additive);
  const bool is_always_causal = settings.flag("causal");
  return [=](Call& call) {
    const Values& inputs = call.inputs();
    if (inputs.size() != 2 && inputs.size() != 3) {
      throw unsupported("it takes a query, a value and perhaps a key");
    }
    const Expr query = sequence_of(inputs[0]);
    const Expr value = sequence_of(inputs[1]);
    Expr mask = with_axis(inputs[1].mask(), 1);
    if (call.flag(Call::kByKeyword, "use_causal_mask") || is_always_causal) {
      mask = both(mask, visible_keys(query, value));
    }
    const Expr shares = masked_softmax(
        score(call, mode, has_scale, query, sequence_of(inputs.back())), mask,
        call.is_since_keras3(kFirstToZeroInAttention) ? ScoreMasking::Zero : ScoreMasking::Lower);
    const Expr attended = matmul(shares, value);
    const Expr& kept = inputs[0].mask();
    Values results = {
        Masked(kept.is_given() ? where(with_axis(kept, 2), attended, 0) : attended, kept)};
    if (call.flag(Call::kByKeyword, "return_attention_scores")) {
      results.emplace_back(shares);
    }
    return results;
  };
}

}  // namespace

Rules attention_rules() {
  return {
      {{"AdditiveAttention", "Attention"}, single_head_attention, Masks::Own},
      {{"GroupedQueryAttention", "MultiHeadAttention"}, multi_head_attention, Masks::Own},
  };
}

}  // namespace graftwork::keras
