#pragma once

#include <string>
#include <vector>

#include "graftwork/graph/model.h"

namespace graftwork {

/// Functions in ONNX's text syntax, one after another. Throws on a fault, giving its line.
std::vector<Function> parse_onnx_functions(const std::string& text);

/// A model in ONNX's text syntax.
Model parse_onnx_model(const std::string& text);

}  // namespace graftwork
