#pragma once

#include <unordered_set>

#include "graftwork/graph/model.h"

namespace graftwork::weights {

/// The constants of the layers that predict a logarithm: their result reaches an Exp through views
/// and elementwise arithmetic alone. The model must have passed `verify`.
std::unordered_set<const Constant*> find_exponent_weights(const Model& model);

}  // namespace graftwork::weights
