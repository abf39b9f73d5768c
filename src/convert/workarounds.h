#pragma once

#include "convert/import_builder.h"

namespace graftwork::convert {

/// The operator written with others, where ONNX Runtime 1.24 or libonnx mishandles it. Nothing if
/// it can be used as it is.
std::optional<Expr> work_around(const std::string& type, const Exprs& inputs,
                                const Attributes& attributes);

}  // namespace graftwork::convert
