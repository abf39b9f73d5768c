#include "graftwork/network/layers.h"

#include <cmath>
#include <numbers>

#include "network/state.h"

namespace graftwork::layers {
namespace {

using network::mistake;

constexpr int64_t kFirstOpsetWithSoftmaxOnOneAxis = 13;
constexpr int64_t kFirstOpsetWithLayerNormalization = 17;
constexpr int64_t kFirstOpsetWithAxesAsInput = 18;

// Written with these, an expression reports the caller's line and not this file's.

Operand at(const Variable& variable, const Location& where) { return {variable, where}; }
Operand at(double number, const Location& where) { return {number, where}; }

Variable mean_of_last_axis(const Variable& x, const Location& where) {
  Network network = x.network(where);
  if (network.opset() < kFirstOpsetWithAxesAsInput) {
    return network.op("ReduceMean", {x}, {{"axes", std::vector<int64_t>{-1}}}, where);
  }
  return network.op("ReduceMean", {x, network.integers({-1})}, {}, where);
}

/// x / sqrt(mean(x^2) + epsilon), in float32 if the squares might overflow.
Variable normalize(const Variable& x, float epsilon, const Location& where) {
  const Variable wide = bits_of(x.dtype()) < 32 ? cast(x, DType::Float32, where) : x;
  const Variable variance = mean_of_last_axis(wide * at(wide, where), where);
  const Variable deviation =
      x.network(where).op("Sqrt", {variance + at(epsilon, where)}, {}, where);
  return cast(wide / at(deviation, where), x.dtype(), where);
}

Variable plugin_or(const PluginSpec& plugin, const Network::Variables& inputs,
                   const std::function<Variable()>& build, const Location& where) {
  const auto build_all = [&] { return Network::Variables{build()}; };
  return inputs.front().network(where).plugin_or(plugin, inputs, build_all, where).front();
}

}  // namespace

Variable linear(const Variable& x, const std::string& name, int64_t out_features,
                const LinearOptions& options, Location where) {
  Network network = x.network(where);
  const auto scope = network.module(name);
  const int64_t in_features = x.size(-1, where);
  const Shape shape =
      options.is_transposed ? Shape{in_features, out_features} : Shape{out_features, in_features};
  // The weight is stored as it is in the checkpoint. Runtimes fold the Transpose when they load it.
  const Variable weight = network.parameter("weight", shape, {.key = options.weight_key}, where);
  Variable product =
      matmul(x, options.is_transposed ? weight : transpose(weight, {1, 0}, where), where);
  if (!options.has_bias) {
    return product;
  }
  return product + at(network.parameter("bias", {out_features}, {.usual_value = 0}, where), where);
}

Variable conv(const Variable& x, const std::string& name, int64_t out_channels,
              const ConvOptions& options, Location where) {
  Network network = x.network(where);
  const auto scope = network.module(name);
  const int64_t channels = x.size(1, where);
  if (options.groups < 1 || channels % options.groups != 0 || out_channels % options.groups != 0) {
    throw mistake(where, "the groups must divide the input and the output channels",
                  describe("layer", name));
  }
  const size_t axes = x.type().shape.value_or(std::vector<Dimension>()).size() - 2;
  Shape shape = {out_channels, channels / options.groups};
  shape.insert(shape.end(), axes, options.kernel);
  Network::Variables inputs = {x, network.parameter("weight", shape, {}, where)};
  if (options.has_bias) {
    inputs.push_back(network.parameter("bias", {out_channels}, {.usual_value = 0}, where));
  }
  return network.op("Conv", inputs,
                    {{"strides", Shape(axes, options.stride)},
                     {"pads", Shape(2 * axes, options.padding)},
                     {"dilations", Shape(axes, options.dilation)},
                     {"group", options.groups}},
                    where);
}

Variable embedding(const Variable& indices, const std::string& name, int64_t rows, int64_t width,
                   Location where) {
  Network network = indices.network(where);
  const auto scope = network.module(name);
  return network.op("Gather", {network.parameter("weight", {rows, width}, {}, where), indices}, {},
                    where);
}

Variable layer_norm(const Variable& x, const std::string& name, float epsilon, Location where) {
  Network network = x.network(where);
  const auto scope = network.module(name);
  const Variable weight =
      network.parameter("weight", {x.size(-1, where)}, {.usual_value = 1}, where);
  const Variable bias = network.parameter("bias", {x.size(-1, where)}, {.usual_value = 0}, where);
  const auto build = [&] {
    if (network.opset() >= kFirstOpsetWithLayerNormalization) {
      return network.op("LayerNormalization", {x, weight, bias}, {{"epsilon", epsilon}}, where);
    }
    const Variable centered = x - at(mean_of_last_axis(x, where), where);
    return normalize(centered, epsilon, where) * at(weight, where) + at(bias, where);
  };
  return plugin_or({.name = "LayerNorm", .fields = {{"epsilon", epsilon}}}, {x, weight, bias},
                   build, where);
}

Variable rms_norm(const Variable& x, const std::string& name, float epsilon, Location where) {
  Network network = x.network(where);
  const auto scope = network.module(name);
  const Variable weight =
      network.parameter("weight", {x.size(-1, where)}, {.usual_value = 1}, where);
  const auto build = [&] { return normalize(x, epsilon, where) * at(weight, where); };
  return plugin_or({.name = "RMSNorm", .fields = {{"epsilon", epsilon}}}, {x, weight}, build,
                   where);
}

Variable batch_norm(const Variable& x, const std::string& name, float epsilon, Location where) {
  Network network = x.network(where);
  const auto scope = network.module(name);
  const auto by_channel = [&](const char* part, double usual) {
    return network.parameter(part, {x.size(1, where)}, {.usual_value = usual}, where);
  };
  return network.op("BatchNormalization",
                    {x, by_channel("weight", 1), by_channel("bias", 0),
                     by_channel("running_mean", 0), by_channel("running_var", 1)},
                    {{"epsilon", epsilon}}, where);
}

Variable relu(const Variable& x, Location where) {
  return x.network(where).op("Relu", {x}, {}, where);
}

Variable softmax(const Variable& x, int64_t axis, Location where) {
  if (axis != -1 && x.network(where).opset() < kFirstOpsetWithSoftmaxOnOneAxis) {
    throw mistake(where, "before opset 13, Softmax acts on one axis only if that is -1");
  }
  return x.network(where).op("Softmax", {x}, {{"axis", axis}}, where);
}

Variable silu(const Variable& x, Location where) {
  const auto build = [&] { return x * at(x.network(where).op("Sigmoid", {x}, {}, where), where); };
  return plugin_or({.name = "SiLU"}, {x}, build, where);
}

// Runtimes recognise these two forms, and more of them do than have the Gelu operator.

Variable gelu(const Variable& x, Location where) {
  const auto build = [&] {
    const Variable erf =
        x.network(where).op("Erf", {x / at(std::numbers::sqrt2, where)}, {}, where);
    return x * at(erf + at(1, where), where) * at(0.5, where);
  };
  return plugin_or({.name = "GeluErf"}, {x}, build, where);
}

Variable gelu_tanh(const Variable& x, Location where) {
  const auto build = [&] {
    Network network = x.network(where);
    const Variable cube = network.op("Pow", {x, network.scalar(3, x.dtype(), where)}, {}, where);
    const Variable inner =
        (x + at(cube * at(0.044715, where), where)) * at(std::sqrt(2 / std::numbers::pi), where);
    const Variable gate = network.op("Tanh", {inner}, {}, where) + at(1, where);
    return x * at(0.5, where) * at(gate, where);
  };
  return plugin_or({.name = "GeluTanh"}, {x}, build, where);
}

Variable matmul(const Variable& left, const Variable& right, Location where) {
  return left.network(where).op("MatMul", {left, right}, {}, where);
}

Variable cast(const Variable& x, DType dtype, Location where) {
  return x.dtype() == dtype
             ? x
             : x.network(where).op("Cast", {x}, {{"to", static_cast<int64_t>(dtype)}}, where);
}

Variable reshape(const Variable& x, const std::vector<int64_t>& shape, Location where) {
  Network network = x.network(where);
  return network.op("Reshape", {x, network.integers(shape)}, {}, where);
}

Variable transpose(const Variable& x, const std::vector<int64_t>& permutation, Location where) {
  return x.network(where).op("Transpose", {x}, {{"perm", permutation}}, where);
}

std::vector<Variable> split(const Variable& x, int64_t axis, const std::vector<int64_t>& sizes,
                            Location where) {
  Network network = x.network(where);
  return network
      .add_layer({.type = "Split"}, {x, network.integers(sizes)}, {{"axis", axis}}, sizes.size(),
                 where)
      .outputs();
}

}  // namespace graftwork::layers
