#include "convert/rules.h"

namespace graftwork::convert {
namespace {

constexpr double kSeluAlpha = 1.6732632423543772;
constexpr double kSeluScale = 1.0507009873554805;

Expr elu(const Expr& x, double alpha) { return where(x < 0, (op("Exp", {x}) - 1) * alpha, x); }

Expr softplus(const Expr& x) {
  return maximum(x, 0) + op("Log", {op("Exp", {-op("Abs", {x})}) + 1});
}

Results leaky_relu(const Call& call) {
  const Expr& x = call[0];
  const float alpha = call.number("alpha", 0.2F);
  return call.builder.can_run("LeakyRelu", x.dtype()) ? op("LeakyRelu", {x}, {{"alpha", alpha}})
                                                      : where(x > 0, x, x * alpha);
}

Exprs cross_entropy(const Expr& logits, const Expr& labels) {
  const Expr logarithms = op("LogSoftmax", {logits});
  return {-reduce("ReduceSum", labels * logarithms, {-1}), op("Exp", {logarithms}) - labels};
}

Results sparse_cross_entropy(const Call& call) {
  const Expr is_label = equal(unsqueeze(as_int64(call[1]), {1}), iota(size_of(call[0], 1)));
  const Expr logarithms = op("LogSoftmax", {call[0]});
  return Exprs{-reduce("ReduceSum", where(is_label, logarithms, 0), {-1}),
               op("Exp", {logarithms}) - cast(is_label, call[0].dtype())};
}

}  // namespace

Family activations() {
  return {
      "Activations and losses",
      {
          {"Elu", same_or("Elu", [](const Expr& x) { return elu(x, 1); })},
          {"LeakyRelu", leaky_relu},
          {"LogSoftmax", same_as("LogSoftmax")},
          {"Relu", same_or("Relu", [](const Expr& x) { return maximum(x, 0); })},
          {"Relu6", [](const Call& call) { return clip(call[0], 0, 6); }},
          {"Selu", same_or("Selu", [](const Expr& x) { return elu(x, kSeluAlpha) * kSeluScale; })},
          {"Sigmoid", same_as("Sigmoid")},
          {"Softmax", same_as("Softmax")},
          {"SoftmaxCrossEntropyWithLogits",
           [](const Call& call) { return cross_entropy(call[0], call[1]); }},
          {"Softplus", same_or("Softplus", softplus)},
          {"Softsign", same_or("Softsign", [](const Expr& x) { return x / (op("Abs", {x}) + 1); })},
          {"SparseSoftmaxCrossEntropyWithLogits", sparse_cross_entropy},
          {"Tanh", same_as("Tanh")},
      }};
}

}  // namespace graftwork::convert
