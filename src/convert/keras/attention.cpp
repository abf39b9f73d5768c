#include <cmath>

#include "convert/keras/rules.h"
#include "internal/tensor/view.h"

namespace graftwork::keras {
namespace {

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

Variable masked_softmax(const Variable& scores, const Variable& mask, ScoreMasking masking) {
  if (!mask.is_given()) {
    return layers::softmax(scores);
  }
  if (masking == ScoreMasking::Lower) {
    return layers::softmax(scores + keep_where(mask, real(scores, 0), kMaskedScore));
  }
  if (masking == ScoreMasking::Replace) {
    return layers::softmax(keep_where(mask, scores, kFusedMaskedScore));
  }
  return keep_where(mask, layers::softmax(keep_where(mask, scores, kMaskedScore)), 0);
}

/// [1, queries, keys], in which the first query sees the first key.
Variable causal_mask(const Variable& query, const Variable& value) {
  const Variable rows = unsqueeze(layers::positions(query), {0, 2});
  return op("Not", {op("Less", {rows, layers::positions(value)})});
}

/// A mask of [batch, steps] with a new axis, so that it fits [batch, queries, keys].
Variable widened(const Variable& mask, int64_t axis) {
  if (!mask.is_given()) {
    return {};
  }
  require_rank(mask, 2);
  return unsqueeze(mask, {axis});
}

Variable sequence_of(const Masked& input) {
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

Variable mask_argument(Call& call, std::string_view name, const Variable& fallback = {},
                       size_t position = Call::kByKeyword) {
  const std::optional<Masked> given = tensor_argument(call, position, name);
  return given ? layers::cast(given->data(), DType::Bool) : fallback;
}

/// [batch, 1 or heads, queries, keys], with sizes of 1 where it does not matter.
Variable multi_head_mask(Call& call, const Masked& query, const Masked& value, const Masked& key) {
  // Once Keras detaches masks, it goes by the query's own whatever it is given.
  const Variable given = mask_argument(call, "query_mask", query.mask());
  Variable mask = widened(call.is_since_keras3(kFirstToDetachMasks) ? query.mask() : given, 2);
  mask = both(mask, widened(mask_argument(call, "value_mask", value.mask()), 1));
  mask = both(mask, widened(mask_argument(call, "key_mask", key.mask()), 1));
  if (call.flag(Call::kByKeyword, "use_causal_mask")) {
    mask = both(mask, causal_mask(query.data(), value.data()));
  }
  const size_t position = call.version() == 2 ? 3 : Call::kByKeyword;
  mask = both(mask, mask_argument(call, "attention_mask", {}, position));
  while (mask.is_given() && rank_of(mask) < 4) {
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

  size_t kernel_index(size_t projection) const { return projection * (has_bias ? 2 : 1); }

  /// To [batch, steps, heads, size].
  Variable project(Call& call, const Masked& input, size_t projection, const std::string& name,
                   int64_t size) const {
    const Variable x = sequence_of(input);
    const size_t index = kernel_index(projection);
    const Tensor kernel = call.weight(index, {fixed_size(x, 2), heads, size});
    const int64_t width = heads * size;
    Variable y = layers::matmul(
        x, call.parameter(name + "_kernel", reshape_tensor(kernel, {kernel.shape()[0], width})));
    if (has_bias) {
      y = y + call.parameter(name + "_bias",
                             reshape_tensor(call.weight(index + 1, {heads, size}), {width}));
    }
    return layers::reshape(y, {0, 0, heads, size});
  }

  /// From [batch, heads, queries, size]. The kernel's other axes are the output's shape.
  Variable combine(Call& call, const Variable& attended) const {
    const size_t index = kernel_index(3);
    Shape shape(std::max<size_t>(call.layer().weights.at(index).shape().size(), 3), -1);
    shape[0] = heads;
    shape[1] = value_size;
    const Tensor kernel = call.weight(index, shape);
    Shape output(kernel.shape().begin() + 2, kernel.shape().end());
    const auto width = static_cast<int64_t>(count_elements(output));
    Variable y = layers::matmul(
        layers::reshape(move_axis(attended, 1, 2), {0, 0, heads * value_size}),
        call.parameter("output_kernel", reshape_tensor(kernel, {heads * value_size, width})));
    if (has_bias) {
      y = y +
          call.parameter("output_bias", reshape_tensor(call.weight(index + 1, output), {width}));
    }
    output.insert(output.begin(), {0, 0});
    return output.size() == 3 ? y : layers::reshape(y, output);
  }

  Values operator()(Call& call) const {
    const Masked query = call.input();
    const std::optional<Masked> value = tensor_argument(call, 1, "value");
    if (!value) {
      throw refusal("it is called without a value");
    }
    const Masked key = tensor_argument(call, 2, "key").value_or(*value);
    const bool returns_scores = call.flag(Call::kByKeyword, "return_attention_scores");
    const Variable queries = move_axis(project(call, query, 0, "query", key_size), 1, 2);
    const Variable keys = move_axis(project(call, key, 1, "key", key_size), 1, 3);
    const Variable values = move_axis(project(call, *value, 2, "value", value_size), 1, 2);

    ScoreMasking masking = ScoreMasking::Lower;
    if (call.version() == 3 && !has_dropout && !returns_scores) {
      masking = ScoreMasking::Replace;
    } else if (call.is_since_keras3(kFirstToZeroInSoftmax)) {
      masking = ScoreMasking::Zero;
    }
    const Variable scores = layers::matmul(queries, keys) * (1 / std::sqrt(key_size));
    const Variable shares =
        masked_softmax(scores, multi_head_mask(call, query, *value, key), masking);
    Values results = {Masked(combine(call, layers::matmul(shares, values)), query.mask())};
    if (returns_scores) {
      results.emplace_back(shares);
    }
    if (call.is_since_keras3(kFirstToDetachMasks)) {
      // Layers that run later see these tensors without their masks.
      for (const Masked& input : {query, *value, key}) {
        input.detach_mask();
      }
    }
    return results;
  }
};

Builder multi_head_attention(Settings& settings) {
  settings.ignore({"output_shape", "query_shape", "key_shape", "value_shape", "flash_attention"});
  settings.require_off("use_gate");
  const Shape axes = settings.integers("attention_axes", {1});
  if (axes != Shape{1} && axes != Shape{-2}) {
    throw bad_setting("attention_axes", settings.raw("attention_axes"));
  }
  const int64_t key_size = settings.positive("key_dim");
  return MultiHead{.heads = settings.positive("num_heads"),
                   .key_size = key_size,
                   .value_size = settings.positive("value_dim", key_size),
                   .has_bias = settings.flag("use_bias", true),
                   .has_dropout = settings.real("dropout", 0) > 0};
}

/// [batch, queries, keys]. `mode` is "dot", "concat" or "additive".
Variable score(Call& call, const std::string& mode, bool has_scale, const Variable& query,
               const Variable& key) {
  const auto scaled = [&](const Variable& x, const Shape& shape) {
    return has_scale ? x * call.parameter("scale", call.weight(0, shape)) : x;
  };
  if (mode == "dot") {
    return scaled(layers::matmul(query, move_axis(key, 1, 2)), {});
  }
  const Variable sums = unsqueeze(query, {2}) + unsqueeze(key, {1});
  if (mode == "additive") {
    return reduce("ReduceSum", scaled(op("Tanh", {sums}), {fixed_size(key, 2)}), {3}, false);
  }
  return reduce("ReduceSum", op("Tanh", {scaled(sums, {})}), {3}, false) *
         call.parameter("concat_score_weight", call.weight(has_scale ? 1 : 0, {}));
}

Builder single_head_attention(Settings& settings) {
  settings.ignore({"dropout"});
  const bool is_additive = settings.layer().class_name == "AdditiveAttention";
  const std::string mode =
      is_additive ? "additive" : settings.choice("score_mode", {"dot", "concat"});
  const bool has_scale = settings.flag("use_scale", is_additive);
  const bool is_always_causal = settings.flag("causal");
  return [=](Call& call) {
    const Values& inputs = call.inputs();
    if (inputs.size() != 2 && inputs.size() != 3) {
      throw refusal("it takes a query, a value and perhaps a key");
    }
    const Variable query = sequence_of(inputs[0]);
    const Variable value = sequence_of(inputs[1]);
    Variable mask = widened(inputs[1].mask(), 1);
    if (call.flag(Call::kByKeyword, "use_causal_mask") || is_always_causal) {
      mask = both(mask, causal_mask(query, value));
    }
    const Variable shares = masked_softmax(
        score(call, mode, has_scale, query, sequence_of(inputs.back())), mask,
        call.is_since_keras3(kFirstToZeroInAttention) ? ScoreMasking::Zero : ScoreMasking::Lower);
    const Variable attended = layers::matmul(shares, value);
    const Variable& kept = inputs[0].mask();
    Values results = {
        Masked(kept.is_given() ? keep_where(widened(kept, 2), attended, 0) : attended, kept)};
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
      {{"MultiHeadAttention"}, multi_head_attention, Masks::Own},
  };
}

}  // namespace graftwork::keras
