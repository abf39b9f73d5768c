#pragma once

#include <string>
#include <vector>

#include "graftwork/graph/model.h"
#include "graftwork/runtime/verify_results.h"
#include "graftwork/tensor/tensor_map.h"

namespace graftwork {

/// Makes initializers of some inputs of an ONNX model, and folds nothing. Returns the tensors that
/// they now have.
///
/// Each value takes its input's type: texts such as "0.5" or "false" are read as numbers, and the
/// value is broadcast to a fixed shape. Throws on a value that does not fit.
TensorMap make_inputs_constant(Model& model, const TensorMap& values);

/// A warning for each input that nothing reads, as happens when a constant rules a branch out.
std::vector<std::string> warn_of_unused_inputs(const Model& model);

/// As `verify_results`, with the original being fed the `constants` that took its inputs' place.
VerifyReport verify_constant_inputs(const Model& original, const Model& changed,
                                    const TensorMap& constants, VerifyOptions options = {});

}  // namespace graftwork
