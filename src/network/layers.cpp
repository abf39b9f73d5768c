// The public layers: their parameters and plugins. Their arithmetic is the builder's vocabulary.

#include "graftwork/network/layers.h"

#include "internal/rewrite/indexing.h"
#include "internal/rewrite/layers.h"
#include "internal/tensor/view.h"
#include "network/state.h"

namespace graftwork::layers {
namespace {

using network::compute;
using network::plugin_or;
using network::State;
using network::usage_error;
using rewrite::Expr;

/// One value for each place along an axis of `x`.
Variable vector_for(const Variable& x, int64_t axis, const char* name, double usual_value,
                    const Location& where) {
  return x.network(where).parameter(name, {x.size(axis, where)}, {.usual_value = usual_value},
                                    where);
}

struct SubscriptReader {
  State* state;
  Location where;

  Expr operator()(int64_t index) const {
    return state->builder.constant(reshape_tensor(Tensor::from_integers(std::vector{index}), {}));
  }
  Expr operator()(const Variable& indices) const { return state->operand(indices, where); }
  rewrite::NewAxis operator()(NewAxis /*unused*/) const { return {}; }
  rewrite::Ellipsis operator()(Ellipsis /*unused*/) const { return {}; }

  rewrite::Slice operator()(const Slice& slice) const {
    const auto read = [&](const Slice::Bound& bound) {
      return bound ? std::visit(*this, *bound) : Expr();
    };
    return {read(slice.start), read(slice.stop), read(slice.step)};
  }
};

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
  const Variable product =
      matmul(x, options.is_transposed ? weight : transpose(weight, {1, 0}, where), where);
  return options.has_bias ? product + Operand(vector_for(product, -1, "bias", 0, where), where)
                          : product;
}

Variable conv(const Variable& x, const std::string& name, int64_t out_channels,
              const ConvOptions& options, Location where) {
  Network network = x.network(where);
  const auto scope = network.module(name);
  const int64_t channels = x.size(1, where);
  if (options.groups < 1 || channels % options.groups != 0 || out_channels % options.groups != 0) {
    throw usage_error(where, "the groups must divide the input and the output channels",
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
  const auto scope = x.network(where).module(name);
  const Variable weight = vector_for(x, -1, "weight", 1, where);
  const auto normalize = [&](const Expr& input, const Expr& gain, const Expr& bias) {
    return rewrite::layer_norm(input, gain, bias, epsilon);
  };
  return plugin_or({.name = "LayerNorm", .fields = {{"epsilon", epsilon}}}, where, normalize, x,
                   weight, vector_for(x, -1, "bias", 0, where));
}

Variable rms_norm(const Variable& x, const std::string& name, float epsilon, Location where) {
  const auto scope = x.network(where).module(name);
  const auto normalize = [&](const Expr& input, const Expr& gain) {
    return rms_normalize(input, {-1}, epsilon) * gain;
  };
  return plugin_or({.name = "RMSNorm", .fields = {{"epsilon", epsilon}}}, where, normalize, x,
                   vector_for(x, -1, "weight", 1, where));
}

Variable batch_norm(const Variable& x, const std::string& name, float epsilon, Location where) {
  Network network = x.network(where);
  const auto scope = network.module(name);
  return network.op(
      "BatchNormalization",
      {x, vector_for(x, 1, "weight", 1, where), vector_for(x, 1, "bias", 0, where),
       vector_for(x, 1, "running_mean", 0, where), vector_for(x, 1, "running_var", 1, where)},
      {{"epsilon", epsilon}}, where);
}

Variable relu(const Variable& x, Location where) {
  return x.network(where).op("Relu", {x}, {}, where);
}

Variable softmax(const Variable& x, int64_t axis, Location where) {
  return compute(where, [&](const Expr& input) { return rewrite::softmax(input, axis); }, x);
}

Variable silu(const Variable& x, Location where) {
  return plugin_or({.name = "SiLU"}, where, rewrite::silu, x);
}

Variable gelu(const Variable& x, Location where) {
  return plugin_or({.name = "GeluErf"}, where, rewrite::gelu, x);
}

Variable gelu_tanh(const Variable& x, Location where) {
  return plugin_or({.name = "GeluTanh"}, where, rewrite::gelu_tanh, x);
}

Variable matmul(const Variable& left, const Variable& right, Location where) {
  return compute(where, rewrite::matmul, left, right);
}

Variable power(const Operand& base, const Operand& exponent) {
  return network::combine(rewrite::power, base, exponent);
}

Variable equal(const Operand& left, const Operand& right) {
  return network::combine(rewrite::equal, left, right);
}

Variable subscript(const Variable& x, const std::vector<Subscript>& subscripts, Location where) {
  const SubscriptReader reader = {&State::of(x, where), where};
  const auto pick = [&](const Expr& input) {
    std::vector<rewrite::Subscript> read;
    for (const Subscript& each : subscripts) {
      std::visit([&](const auto& part) { read.emplace_back(reader(part)); }, each);
    }
    return rewrite::subscript(input, read);
  };
  return compute(where, pick, x);
}

Variable cast(const Variable& x, DType dtype, Location where) {
  return compute(where, [&](const Expr& input) { return rewrite::cast(input, dtype); }, x);
}

Variable reshape(const Variable& x, const std::vector<int64_t>& shape, Location where) {
  return compute(
      where,
      [&](const Expr& input) { return rewrite::reshape(input, shape, rewrite::Zero::KeepsSize); },
      x);
}

Variable transpose(const Variable& x, const std::vector<int64_t>& permutation, Location where) {
  return compute(
      where, [&](const Expr& input) { return rewrite::transpose(input, permutation); }, x);
}

std::vector<Variable> split(const Variable& x, int64_t axis, const std::vector<int64_t>& sizes,
                            Location where) {
  return compute(where, [&](const Expr& input) { return split_sizes(input, axis, sizes); }, x);
}

}  // namespace graftwork::layers
