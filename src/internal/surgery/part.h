#pragma once

#include <span>

#include "graftwork/graph/model.h"

namespace graftwork {

struct TypedValue {
  Value* value = nullptr;
  ValueType type;
};

/// Some nodes of the main graph, in an order in which they can run, as a model of their own. It has
/// the initializers and the functions that they use. O(part), and no weight is read.
Model copy_part(const Model& model, std::span<const Node* const> nodes,
                const std::vector<TypedValue>& inputs, const std::vector<TypedValue>& outputs);

}  // namespace graftwork
