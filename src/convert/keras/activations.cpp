#include "convert/keras/activations.h"

#include <fmt/format.h>

#include <algorithm>

namespace graftwork::keras {
namespace {

Activation plain(const std::string& type) {
  return [=](const Expr& x) { return op(type, {x}); };
}

Activation with_alpha(const std::string& type, double alpha) {
  return [=](const Expr& x) { return op(type, {x}, {{"alpha", static_cast<float>(alpha)}}); };
}

/// x * gate(x).
Activation gated(const Activation& gate) {
  return [=](const Expr& x) { return x * gate(x); };
}

Expr gated_linear_unit(const Expr& x) {
  const int64_t half = x.fixed_size(-1) / 2;
  const Exprs halves = split_sizes(x, -1, {half, half});
  return halves[0] * op("Sigmoid", {halves[1]});
}

using Table = std::map<std::string, Activation, std::less<>>;

Table activations_of(int version) {
  const Activation hard_sigmoid = with_alpha("HardSigmoid", hard_sigmoid_slope(version));
  Table table = {
      {"elu", plain("Elu")},
      {"exponential", plain("Exp")},
      {"gelu", gelu},
      {"hard_sigmoid", hard_sigmoid},
      {"leaky_relu", with_alpha("LeakyRelu", 0.2)},
      {"linear", [](const Expr& x) { return x; }},
      {"log_softmax", plain("LogSoftmax")},
      {"mish", gated([](const Expr& x) { return op("Tanh", {op("Softplus", {x})}); })},
      {"relu", plain("Relu")},
      {"relu6", [](const Expr& x) { return clip(x, 0, 6); }},
      {"selu", plain("Selu")},
      {"sigmoid", plain("Sigmoid")},
      {"silu", silu},
      {"softmax", plain("Softmax")},
      {"softplus", plain("Softplus")},
      {"softsign", plain("Softsign")},
      {"swish", silu},
      {"tanh", plain("Tanh")},
  };
  if (version == 2) {
    // The names of tf.nn's functions. Any other is the user's own, which could do anything.
    table.insert({{"softmax_v2", plain("Softmax")}, {"log_softmax_v2", plain("LogSoftmax")}});
    return table;
  }
  table.insert({
      {"celu", plain("Elu")},
      {"glu", gated_linear_unit},
      {"hard_shrink", [](const Expr& x) { return op("Shrink", {x}); }},
      {"hard_silu", gated(hard_sigmoid)},
      {"hard_swish", gated(hard_sigmoid)},
      {"hard_tanh", [](const Expr& x) { return clip(x, -1, 1); }},
      {"log_sigmoid", [](const Expr& x) { return -op("Softplus", {-x}); }},
      {"soft_shrink", [](const Expr& x) { return x - clip(x, -0.5, 0.5); }},
      {"sparse_plus",
       [](const Expr& x) { return where(x < 1, op("Relu", {x + 1}) * (x + 1) * 0.25, x); }},
      {"sparsemax", [](const Expr& x) { return sparsemax(x, -1); }},
      {"sparse_sigmoid", with_alpha("HardSigmoid", 0.5)},
      {"squareplus", [](const Expr& x) { return (x + op("Sqrt", {x * x + 4})) * 0.5; }},
      {"tanh_shrink", [](const Expr& x) { return x - op("Tanh", {x}); }},
  });
  return table;
}

Activation read_softmax(Settings& settings) {
  const Shape axes = settings.integers("axis", {-1});
  return [=](const Expr& x) {
    const Shape all = sorted_axes(x, axes);
    if (all.size() == 1) {
      return softmax(x, all.front());
    }
    const Expr powers = op("Exp", {x - reduce("ReduceMax", x, all, true)});
    return powers / reduce("ReduceSum", powers, all, true);
  };
}

Activation read_relu(Settings& settings) {
  ReluOptions options = {.negative_slope = settings.real("negative_slope", 0),
                         .threshold = settings.real("threshold", 0)};
  if (!settings.raw("max_value").is_null()) {
    options.max_value = settings.real("max_value", 0);
  }
  return [=](const Expr& x) { return general_relu(x, options); };
}

/// The layers that have no weights, and so may also be another layer's activation.
Activation read_activation_layer(Settings& settings) {
  const std::string& kind = settings.layer().class_name;
  if (kind == "Activation") {
    return read_activation(settings);
  }
  if (kind == "ELU") {
    return with_alpha("Elu", settings.real("alpha", 1));
  }
  if (kind == "LeakyReLU") {
    return with_alpha("LeakyRelu", settings.real("negative_slope", settings.real("alpha", 0.3)));
  }
  if (kind == "ReLU") {
    return read_relu(settings);
  }
  if (kind == "ThresholdedReLU") {
    return with_alpha("ThresholdedRelu", settings.real("theta", 1));
  }
  if (kind == "Softmax") {
    return read_softmax(settings);
  }
  throw unsupported(fmt::format("the activation '{}' is custom or not supported", kind));
}

LayerBuilder activation_layer(Settings& settings) {
  const Activation activation = read_activation_layer(settings);
  return [=](Call& call) -> Values { return {activation(call.float_input())}; };
}

LayerBuilder parametric_relu(Settings& settings) {
  settings.ignore({"shared_axes"});
  return [](Call& call) -> Values {
    const Expr x = call.float_input();
    const Tensor slopes = call.weight(0, Shape(std::max<int64_t>(x.rank() - 1, 0), -1));
    for (const int64_t axis : axes_between(1, x.rank())) {
      if (const int64_t size = slopes.shape()[axis - 1]; size != 1 && size != x.size(axis)) {
        throw unsupported("its slopes do not fit its input");
      }
    }
    return {op("PRelu", {x, call.parameter("alpha", slopes)})};
  };
}

}  // namespace

float hard_sigmoid_slope(int version) { return version == 2 ? 0.2F : 1.0F / 6; }

Expr general_relu(const Expr& x, const ReluOptions& options) {
  const auto& [slope, threshold, max_value] = options;
  if (threshold == 0 && !max_value) {
    return slope == 0 ? op("Relu", {x}) : with_alpha("LeakyRelu", slope)(x);
  }
  Expr result = threshold == 0 ? x : with_alpha("ThresholdedRelu", threshold)(x);
  if (max_value) {
    result = clip(result, 0, *max_value);
  }
  return slope == 0 ? result : result - op("Relu", {threshold - x}) * slope;
}

Expr sparsemax(const Expr& x, int64_t axis) {
  const Expr rows = move_axis(x, axis, -1);
  const Expr sorted = ops("TopK", 2, {rows, size_of(rows, -1)}).front();
  const Expr levels =
      (op("CumSum", {sorted, x.scalar(-1)}) - 1) / to_float(iota(size_of(rows, -1)) + 1);
  return move_axis(op("Relu", {rows - reduce("ReduceMax", levels, {-1}, true)}), -1, axis);
}

Activation find_activation(const std::string& name, int version) {
  static const Table kKeras2 = activations_of(2);
  static const Table kKeras3 = activations_of(3);
  const Table& table = version == 2 ? kKeras2 : kKeras3;
  const auto found = table.find(name);
  if (found == table.end()) {
    throw unsupported(fmt::format("the activation '{}' is custom or not supported", name));
  }
  return found->second;
}

Activation read_activation(Settings& settings, const std::string& key) {
  const Setting& setting = settings.raw(key);
  if (setting.get<Setting::Map>() == nullptr) {
    return find_activation(setting.is_null() ? "linear" : setting.text(), settings.version());
  }
  const LayerSpec layer = {.class_name = setting["class_name"].text(), .config = setting["config"]};
  if (const std::string module = setting["module"].text();
      layer.class_name == "function" || (!module.empty() && module != "keras.layers")) {
    const std::string function = layer.config.text();
    throw unsupported(fmt::format("the activation '{}' is custom",
                                  function.empty() ? layer.class_name : function));
  }
  Settings inner(layer, settings.version());
  Activation activation = read_activation_layer(inner);
  inner.finish();
  return activation;
}

Rules activation_rules() {
  return {
      {{"Activation", "ELU", "LeakyReLU", "ReLU", "ThresholdedReLU"},
       activation_layer,
       Masks::Pass},
      {{"PReLU"}, parametric_relu, Masks::Pass},
      {{"Softmax"}, activation_layer, Masks::Refuse},
  };
}

}  // namespace graftwork::keras
