#pragma once

#include <string>
#include <vector>

#include "formats/onnx/proto.h"
#include "graftwork/graph/model.h"

// The checks that every model passes before it is written. They refuse what no runtime could load,
// and let through what libonnx's checker merely frowns on, such as a TensorRT plugin.
namespace graftwork::onnx_io {

/// Throws unless each tensor has as many values as its shape, or is marked as stripped.
void verify_tensors(const Model& model);

/// Throws unless each standard operator has the inputs, outputs and attributes of its schema.
/// Returns warnings about the operators that only a plugin could run.
std::vector<std::string> verify_operators(const onnx::ModelProto& proto);

}  // namespace graftwork::onnx_io
