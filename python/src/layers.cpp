#include "graftwork/network/layers.h"

#include "values.h"
#include "variables.h"

namespace graftwork::python {
namespace {

using namespace layers;
using Integers = std::vector<int64_t>;

void bind_modules(nb::module_& module) {
  module.def(
      "linear",
      [](const Variable& x, const std::string& name, int64_t out_features, bool bias,
         bool transposed, const std::string& weight_key) {
        return linear(x, name, out_features, {bias, transposed, weight_key}, caller());
      },
      "x"_a, "name"_a, "out_features"_a, nb::kw_only(), "bias"_a = true, "transposed"_a = false,
      "weight_key"_a = "",
      "x @ weight.T + bias, as torch.nn.Linear. With `transposed` the weight is [in, out], as "
      "GPT-2's are. `weight_key` ties the weight to another parameter.");
  module.def(
      "conv",
      [](const Variable& x, const std::string& name, int64_t out_channels, int64_t kernel,
         int64_t stride, int64_t padding, int64_t dilation, int64_t groups, bool bias) {
        return conv(x, name, out_channels, {kernel, stride, padding, dilation, groups, bias},
                    caller());
      },
      "x"_a, "name"_a, "out_channels"_a, nb::kw_only(), "kernel"_a = 3, "stride"_a = 1,
      "padding"_a = 0, "dilation"_a = 1, "groups"_a = 1, "bias"_a = true,
      "A convolution of [batch, channels, ...]. Each size holds for all the spatial axes.");
  module.def(
      "embedding",
      [](const Variable& indices, const std::string& name, int64_t rows, int64_t width) {
        return embedding(indices, name, rows, width, caller());
      },
      "indices"_a, "name"_a, "rows"_a, "width"_a,
      "The rows of a [rows, width] weight that the integers name.");
  const auto bind_norm = [&](const char* title, decltype(&layer_norm) norm, double usual,
                             const char* doc) {
    module.def(
        title,
        [norm](const Variable& x, const std::string& name, float epsilon) {
          return norm(x, name, epsilon, caller());
        },
        "x"_a, "name"_a, "epsilon"_a = usual, doc);
  };
  bind_norm(
      "layer_norm", layer_norm, 1e-5,
      "Standardizes the last axis, then applies a weight and a bias. Its plugin is LayerNorm.");
  bind_norm("rms_norm", rms_norm, 1e-6,
            "Divides the last axis by its root mean square, then applies a weight. Its plugin is "
            "RMSNorm.");
  bind_norm("batch_norm", batch_norm, 1e-5,
            "Normalizes the channels, on axis 1, by their running mean and variance.");
}

void bind_functions(nb::module_& module) {
  const auto bind_activation = [&](const char* title, decltype(&relu) activation, const char* doc) {
    module.def(
        title, [activation](const Variable& x) { return activation(x, caller()); }, "x"_a, doc);
  };
  bind_activation("relu", relu, "max(x, 0).");
  bind_activation("silu", silu, "x * sigmoid(x). Its plugin is SiLU.");
  bind_activation("gelu", gelu, "The exact GELU, by erf. Its plugin is GeluErf.");
  bind_activation("gelu_tanh", gelu_tanh, "GELU as tanh approximates it. Its plugin is GeluTanh.");
  module.def(
      "softmax", [](const Variable& x, int64_t axis) { return softmax(x, axis, caller()); }, "x"_a,
      "axis"_a = -1, "exp(x) / sum(exp(x)) along one axis.");
  module.def(
      "matmul",
      [](const VariableLike& left, const VariableLike& right) {
        const Network::Variables operands = to_operands({left, right});
        return matmul(operands[0], operands[1], caller());
      },
      "left"_a, "right"_a, "left @ right, as in NumPy.");
  module.def(
      "equal",
      [](const VariableLike& left, const VariableLike& right) {
        return layers::equal(to_operand(left), to_operand(right));
      },
      "left"_a, "right"_a,
      "Compares element by element. `==` of two Variables only tells whether they are one tensor.");
  module.def(
      "cast",
      [](const Variable& x, nb::handle dtype) {
        return layers::cast(x, to_dtype(dtype), caller());
      },
      "x"_a, "dtype"_a, "x in another type, or x itself if it has that one.");
  module.def(
      "reshape",
      [](const Variable& x, const Integers& shape) { return reshape(x, shape, caller()); }, "x"_a,
      "shape"_a, "As in ONNX, 0 keeps a size and -1 takes what is left.");
  module.def(
      "transpose",
      [](const Variable& x, const Integers& permutation) {
        return transpose(x, permutation, caller());
      },
      "x"_a, "permutation"_a, "Axis i of the result is axis permutation[i] of x.");
  module.def(
      "split",
      [](const Variable& x, int64_t axis, const Integers& sizes) {
        return split(x, axis, sizes, caller());
      },
      "x"_a, "axis"_a, "sizes"_a, "Cuts x along an axis into parts of those sizes.");
}

void bind_attention(nb::module_& module) {
  const nb::class_<RotaryTable> table(
      module, "RotaryTable", "The cosines and sines that all the layers of a model share.");
  module.def(
      "positions", [](const Variable& x, int64_t axis) { return positions(x, axis, caller()); },
      "x"_a, "axis"_a = 1, "0, 1, 2 and so on for each place along an axis, as int64.");
  module.def(
      "causal_mask",
      [](const VariableLike& queries, const VariableLike& keys, nb::handle dtype) {
        const Network::Variables operands = to_operands({queries, keys});
        return causal_mask(operands[0], operands[1], to_dtype(dtype), caller());
      },
      "query_positions"_a, "key_positions"_a, "dtype"_a,
      "[queries, keys]: 0 where a key is not after the query, and far below zero elsewhere.");
  module.def(
      "attention",
      [](const VariableLike& query, const VariableLike& key, const VariableLike& value,
         int64_t heads, int64_t key_heads, const std::optional<VariableLike>& mask, bool causal,
         std::optional<float> scale, float soft_cap) {
        const Network::Variables operands = to_operands({query, key, value, mask});
        return attention(operands[0], operands[1], operands[2],
                         {heads, key_heads, operands[3], causal, scale, soft_cap}, caller());
      },
      "query"_a, "key"_a, "value"_a, nb::kw_only(), "heads"_a = 1, "key_heads"_a = 0,
      "mask"_a = nb::none(), "causal"_a = false, "scale"_a = nb::none(), "soft_cap"_a = 0,
      "Scaled dot-product attention on [batch, length, heads * size].\n\n"
      "`key_heads` is for grouped queries. `mask` is added to the scores, which are "
      "[batch, heads, queries, keys], or is true where a query may see a key. With `causal`, the "
      "last query sees the last key. `scale` is "
      "1 / sqrt(size) by default. Its plugin is ScaledDotProductAttention.");
  module.def("rotary_frequencies", rotary_frequencies, "head_size"_a, "theta"_a = 10000.0,
             "theta ** (-2 * i / head_size) for each pair i.");
  module.def(
      "rotary_table",
      [](const Variable& places, const std::vector<double>& frequencies, nb::handle dtype,
         int64_t head_size) {
        RotaryTable angles = rotary_table(places, frequencies, to_dtype(dtype), caller());
        angles.head_size = head_size;
        return angles;
      },
      "positions"_a, "frequencies"_a, "dtype"_a, nb::kw_only(), "head_size"_a = 0,
      "The table for positions of [length] or [batch, length]. Its angles are float32. If a head "
      "is wider than the frequencies cover, the rest of it is not rotated.");
  module.def(
      "rotary_embedding",
      [](const Variable& x, const RotaryTable& angles) {
        return rotary_embedding(x, angles, caller());
      },
      "x"_a, "table"_a,
      "Rotates each head of [batch, length, heads * size], pairing its two halves as Llama does.");
}

void bind_cache(nb::module_& module) {
  nb::class_<KeyValueCache>(module, "KeyValueCache", "Each is [batch, key heads, length, size].")
      .def(nb::init<Variable, Variable>(), "key"_a, "value"_a)
      .def_ro("key", &KeyValueCache::key)
      .def_ro("value", &KeyValueCache::value);
  module.def(
      "past_input",
      [](Network& network, int64_t layer, int64_t key_heads, int64_t head_size) {
        return past_input(network, layer, key_heads, head_size, caller());
      },
      "network"_a, "layer"_a, "key_heads"_a, "head_size"_a,
      "The inputs past_key_values.N.key and .value, with the sizes batch_size and "
      "past_sequence_length.");
  module.def(
      "mark_present",
      [](const KeyValueCache& present, int64_t layer) { mark_present(present, layer, caller()); },
      "present"_a, "layer"_a, "Makes the outputs present.N.key and .value.");
  module.def(
      "cached_attention",
      [](const VariableLike& query, const VariableLike& key, const VariableLike& value,
         const KeyValueCache& past, int64_t heads, int64_t key_heads,
         const std::optional<VariableLike>& mask, bool causal, std::optional<float> scale,
         float soft_cap) {
        const Network::Variables operands = to_operands({query, key, value, mask});
        const auto [output, present] =
            cached_attention(operands[0], operands[1], operands[2], past,
                             {heads, key_heads, operands[3], causal, scale, soft_cap}, caller());
        return std::tuple(output, present);
      },
      "query"_a, "key"_a, "value"_a, "past"_a, nb::kw_only(), "heads"_a = 1, "key_heads"_a = 0,
      "mask"_a = nb::none(), "causal"_a = false, "scale"_a = nb::none(), "soft_cap"_a = 0,
      "As `attention`, where the queries also see `past`. Returns the output and the new cache.");
  module.def(
      "token_positions",
      [](const Variable& mask, const Variable& tokens) {
        return token_positions(mask, tokens, caller());
      },
      "padding_mask"_a, "tokens"_a,
      "[batch, length]: how many real tokens come before each new one. The mask covers the past "
      "too.");
  module.def(
      "decoder_mask",
      [](const Variable& mask, const Variable& tokens, int64_t window) {
        return decoder_mask(mask, tokens, window, caller());
      },
      "padding_mask"_a, "tokens"_a, "window"_a = 0,
      "Bools by which each token sees itself and the real ones before it, or `window` in all.");
}

}  // namespace

void bind_layers(nb::module_& module) {
  bind_modules(module);
  bind_functions(module);
  bind_attention(module);
  bind_cache(module);
}

}  // namespace graftwork::python
