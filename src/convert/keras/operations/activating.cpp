// The functional forms of activations.

#include "convert/keras/activations.h"
#include "convert/keras/operations/operation.h"

namespace graftwork::keras {
namespace {

Rule activation(std::string_view classes, const char* name) {
  return operation(classes,
                   [=](const Operation& call) { return find_activation(name, 3)(call.floats()); });
}

Outputs relu_with_options(const Operation& call) {
  const bool is_plain = call.real("negative_slope", 0) == 0 && call.real("threshold", 0) == 0 &&
                        !call.has("max_value");
  if (is_plain && is_integer(call.tensor().dtype())) {
    return maximum(call.tensor(), 0);
  }
  return general_relu(call.floats(), {call.real("negative_slope", 0), call.real("threshold", 0),
                                      call.has("max_value") ? std::optional(call.real("max_value"))
                                                            : std::nullopt});
}

Outputs gated_halves(const Operation& call) {
  const Exprs halves = split(call.floats(), call.integer("axis", -1), 2);
  return halves[0] * op("Sigmoid", {halves[1]});
}

/// `formula` takes the input and one setting.
Rule with_number(std::string_view classes, const char* names, double usual,
                 Expr (*formula)(const Expr&, double)) {
  return operation(classes, [=](const Operation& call) {
    return formula(call.floats(), call.real(names, usual));
  });
}

Expr with_alpha(const char* type, const Expr& x, double alpha) {
  return op(type, {x}, {{"alpha", static_cast<float>(alpha)}});
}

}  // namespace

Rules activating_operations() {
  return {
      activation("ops.HardSigmoid", "hard_sigmoid"),
      activation("ops.HardSilu", "hard_silu"),
      activation("ops.HardTanh", "hard_tanh"),
      activation("ops.LogSigmoid tf.math.log_sigmoid", "log_sigmoid"),
      activation("ops.Relu6 tf.nn.relu6", "relu6"),
      activation("ops.Selu tf.nn.selu", "selu"),
      activation("ops.Sigmoid tf.math.sigmoid", "sigmoid"),
      activation("ops.Silu tf.nn.silu", "silu"),
      activation("ops.Softplus tf.math.softplus", "softplus"),
      activation("ops.Softsign tf.nn.softsign", "softsign"),
      activation("ops.SparsePlus", "sparse_plus"),
      activation("ops.SparseSigmoid", "sparse_sigmoid"),
      activation("ops.Tanh tf.math.tanh", "tanh"),
      activation("ops.TanhShrink", "tanh_shrink"),
      operation("ops.Gelu tf.nn.gelu",
                [](const Operation& call) {
                  return call.flag("approximate", !call.is_from_tensorflow())
                             ? gelu_tanh(call.floats())
                             : gelu(call.floats());
                }),
      operation("ops.Glu", gated_halves),
      operation("ops.ReLU ops.Relu tf.nn.relu", relu_with_options),
      operation("ops.Threshold",
                [](const Operation& call) {
                  return where(call.floats() > call.real("threshold"), call.floats(),
                               call.real("default_value"));
                }),
      with_number(
          "ops.Celu", "alpha", 1,
          [](const Expr& x, double alpha) { return with_alpha("Elu", x / alpha, 1) * alpha; }),
      with_number("ops.Elu tf.nn.elu", "alpha", 1,
                  [](const Expr& x, double alpha) { return with_alpha("Elu", x, alpha); }),
      with_number("ops.HardShrink", "threshold", 0.5,
                  [](const Expr& x, double edge) { return where(op("Abs", {x}) > edge, x, 0); }),
      with_number("ops.LeakyRelu tf.nn.leaky_relu", "negative_slope alpha", 0.2,
                  [](const Expr& x, double slope) { return with_alpha("LeakyRelu", x, slope); }),
      with_number("ops.SoftShrink", "threshold", 0.5,
                  [](const Expr& x, double edge) { return x - clip(x, -edge, edge); }),
      with_number("ops.Squareplus", "b", 4,
                  [](const Expr& x, double b) { return (x + op("Sqrt", {x * x + b})) * 0.5; }),
  };
}

}  // namespace graftwork::keras
