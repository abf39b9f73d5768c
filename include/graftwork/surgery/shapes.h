#pragma once

#include <memory>

#include "graftwork/formats/onnx/inference.h"

namespace graftwork {

/// Inference that also follows arithmetic on shapes, as `fold` does, but needs no runtime. It takes
/// the model at its word that dimensions with one name are equal. It has already run.
std::unique_ptr<Inference> infer_shapes(const Model& model);

}  // namespace graftwork
