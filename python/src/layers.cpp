#include "graftwork/network/layers.h"

#include "caller.h"
#include "values.h"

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
      "weight_key"_a = "");
  module.def(
      "conv",
      [](const Variable& x, const std::string& name, int64_t out_channels, int64_t kernel,
         int64_t stride, int64_t padding, int64_t dilation, int64_t groups, bool bias) {
        return conv(x, name, out_channels, {kernel, stride, padding, dilation, groups, bias},
                    caller());
      },
      "x"_a, "name"_a, "out_channels"_a, nb::kw_only(), "kernel"_a = 3, "stride"_a = 1,
      "padding"_a = 0, "dilation"_a = 1, "groups"_a = 1, "bias"_a = true);
  module.def(
      "embedding",
      [](const Variable& indices, const std::string& name, int64_t rows, int64_t width) {
        return embedding(indices, name, rows, width, caller());
      },
      "indices"_a, "name"_a, "rows"_a, "width"_a);
  const auto bind_norm = [&](const char* title, decltype(&layer_norm) norm, double usual) {
    module.def(
        title,
        [norm](const Variable& x, const std::string& name, float epsilon) {
          return norm(x, name, epsilon, caller());
        },
        "x"_a, "name"_a, "epsilon"_a = usual);
  };
  bind_norm("layer_norm", layer_norm, 1e-5);
  bind_norm("rms_norm", rms_norm, 1e-6);
  bind_norm("batch_norm", batch_norm, 1e-5);
}

void bind_functions(nb::module_& module) {
  const auto bind_activation = [&](const char* title, decltype(&relu) activation) {
    module.def(title, [activation](const Variable& x) { return activation(x, caller()); }, "x"_a);
  };
  bind_activation("relu", relu);
  bind_activation("silu", silu);
  bind_activation("gelu", gelu);
  bind_activation("gelu_tanh", gelu_tanh);
  module.def(
      "softmax", [](const Variable& x, int64_t axis) { return softmax(x, axis, caller()); }, "x"_a,
      "axis"_a = -1);
  module.def(
      "matmul",
      [](const Variable& left, const Variable& right) { return matmul(left, right, caller()); },
      "left"_a, "right"_a);
  module.def(
      "cast",
      [](const Variable& x, nb::handle dtype) {
        return layers::cast(x, to_dtype(dtype), caller());
      },
      "x"_a, "dtype"_a);
  module.def(
      "reshape",
      [](const Variable& x, const Integers& shape) { return reshape(x, shape, caller()); }, "x"_a,
      "shape"_a);
  module.def(
      "transpose",
      [](const Variable& x, const Integers& permutation) {
        return transpose(x, permutation, caller());
      },
      "x"_a, "permutation"_a);
  module.def(
      "split",
      [](const Variable& x, int64_t axis, const Integers& sizes) {
        return split(x, axis, sizes, caller());
      },
      "x"_a, "axis"_a, "sizes"_a);
}

void bind_attention(nb::module_& module) {
  const nb::class_<RotaryTable> table(module, "RotaryTable");
  module.def(
      "positions", [](const Variable& x, int64_t axis) { return positions(x, axis, caller()); },
      "x"_a, "axis"_a = 1);
  module.def(
      "causal_mask",
      [](const Variable& queries, const Variable& keys, nb::handle dtype) {
        return causal_mask(queries, keys, to_dtype(dtype), caller());
      },
      "query_positions"_a, "key_positions"_a, "dtype"_a);
  module.def(
      "attention",
      [](const Variable& query, const Variable& key, const Variable& value, int64_t heads,
         int64_t key_heads, const std::optional<Variable>& mask, bool causal,
         std::optional<float> scale) {
        return attention(query, key, value,
                         {heads, key_heads, mask.value_or(Variable()), causal, scale}, caller());
      },
      "query"_a, "key"_a, "value"_a, nb::kw_only(), "heads"_a = 1, "key_heads"_a = 0,
      "mask"_a = nb::none(), "causal"_a = false, "scale"_a = nb::none());
  module.def("rotary_frequencies", rotary_frequencies, "head_size"_a, "theta"_a = 10000.0);
  module.def(
      "rotary_table",
      [](const Variable& places, const std::vector<double>& frequencies, nb::handle dtype) {
        return rotary_table(places, frequencies, to_dtype(dtype), caller());
      },
      "positions"_a, "frequencies"_a, "dtype"_a);
  module.def(
      "rotary_embedding",
      [](const Variable& x, const RotaryTable& angles) {
        return rotary_embedding(x, angles, caller());
      },
      "x"_a, "table"_a);
}

}  // namespace

void bind_layers(nb::module_& module) {
  bind_modules(module);
  bind_functions(module);
  bind_attention(module);
}

}  // namespace graftwork::python
