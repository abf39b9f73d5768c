#pragma once

#include <cstdint>
#include <string>

#include "graftwork/graph/names.h"
#include "surgery/casting/typed_model.h"

namespace graftwork::casting {

/// The last opset that a model can be raised to. It is the first that defines bfloat16 for
/// convolutions, pooling and most activations.
inline constexpr int64_t kLastTarget = 22;

/// The first opset past 7 that the model can be raised to: 13, or 14 if a node needs that.
int64_t first_target(const TypedModel& types);

/// What keeps the model from that opset, such as a node whose meaning has changed too much. Empty
/// if nothing does.
std::string obstacle_to_opset(const TypedModel& types, int64_t opset);

/// Rewrites the nodes for a later opset, which is 7, or 13 or more. There must be no obstacle.
void raise_opset(Model& model, const TypedModel& types, int64_t opset, NameSupply& names);

}  // namespace graftwork::casting
