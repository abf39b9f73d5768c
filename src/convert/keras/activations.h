#pragma once

#include "convert/keras/rules.h"

namespace graftwork::keras {

using Activation = std::function<Expr(const Expr&)>;

/// Throws for a name that is none of that Keras version's own.
Activation find_activation(const std::string& name, int version);

/// A setting that is a name or an activation layer. If it is missing, the identity.
Activation read_activation(Settings& settings, const std::string& key = "activation");

/// The slope of hard_sigmoid, which Keras 3 changed.
float hard_sigmoid_slope(int version);

struct ReluOptions {
  double negative_slope = 0;
  double threshold = 0;
  std::optional<double> max_value;
};

Expr sparsemax(const Expr& x, int64_t axis);

Expr general_relu(const Expr& x, const ReluOptions& options);

}  // namespace graftwork::keras
