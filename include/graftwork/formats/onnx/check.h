#pragma once

#include "graftwork/graph/model.h"

namespace graftwork {

/// Runs libonnx's checker and its strict shape inference on the model less its large tensors, so
/// any size will do. Throws at the first fault. A stripped model is a fault: no runtime loads it.
void check_onnx(const Model& model);

/// Whether ONNX itself defines the operator, in any opset that libonnx knows.
bool is_standard_operator(const Operator& op);

}  // namespace graftwork
