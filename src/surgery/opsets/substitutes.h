#pragma once

#include "surgery/opsets/node_form.h"

// For operators that an earlier opset lacks.
namespace graftwork::opsets {

/// Sets the form's results.
using Substitute = void (*)(NodeForm&);

/// Null if there is none, or ONNX's definition of the operator does as well. Unlike the
/// definitions, these need no computed axes, and have the forms that runtimes fuse again.
Substitute substitute_for(const Node& node);

/// Replaces the other operators that the opset lacks with their definitions, where ONNX has one.
/// The model keeps its opset. Returns how many.
uint64_t expand_newer_operators(Model& model, int64_t opset, NameSupply& names);

}  // namespace graftwork::opsets
