#pragma once

#include <cstdint>
#include <string_view>

#include "graftwork/formats/onnx/inference.h"

namespace graftwork {

// The opsets that the table covers.
inline constexpr int64_t kFirstOpset = 13;
inline constexpr int64_t kLastOpset = 23;

/// Whether ONNX Runtime's CPU provider runs the operator with that type for the type variable.
bool has_kernel(std::string_view op, int64_t opset, std::string_view variable, DType dtype);

/// Whether the model has an operator that ONNX Runtime 1.24 runs in its opset, and not in that
/// later one.
bool loses_a_kernel(const Model& model, int64_t opset);

/// Why that table has no kernel for the node, or for one in its subgraphs; empty if it has.
std::string find_missing_kernel(const Node& node, const Model& model,
                                const FunctionTable& functions, const Inference& facts);

}  // namespace graftwork
