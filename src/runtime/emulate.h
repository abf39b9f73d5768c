#pragma once

#include "graftwork/graph/model.h"

namespace graftwork {

/// Makes each node that computes in float16 or bfloat16 compute in float32 and round its results.
///
/// ONNX Runtime's CPU provider has few bfloat16 kernels. For float16 it inserts casts itself but
/// rounds only at the end of a run of nodes, which hides the overflows that a GPU would show.
/// Returns the number of nodes changed.
size_t emulate_half_precision(Model& model);

/// bfloat16 or float16 if the model has such a tensor, and else float32.
DType narrowest_float(const Model& model);

}  // namespace graftwork
