#pragma once

#include <cstdint>

#include "graftwork/formats/onnx/inference.h"
#include "graftwork/graph/names.h"

namespace graftwork::surgery {

/// The first opset that defines bfloat16 for convolutions, pooling and most activations.
inline constexpr int64_t kBFloat16Opset = 22;

/// Rewrites a model of opset 11 or later for `kBFloat16Opset`. Returns false, with nothing changed,
/// if it is there already, or has functions or a node whose meaning has changed too much.
bool raise_opset_for_bfloat16(Model& model, const Inference& types, NameSupply& names);

}  // namespace graftwork::surgery
