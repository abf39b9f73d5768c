#pragma once

#include "convert/import_builder.h"

namespace graftwork::convert {

/// The operator written with others, where ONNX Runtime 1.24 or libonnx mishandles it. Nothing if
/// it can be used as it is.
std::optional<Expr> work_around(const std::string& type, const Exprs& inputs,
                                const Attributes& attributes);

/// That runtime gives 1 for the Erf of NaN. This needs the finished graph, to leave a GELU as the
/// runtimes know it.
void keep_nan_through_erf(Model& model);

}  // namespace graftwork::convert
