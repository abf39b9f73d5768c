#pragma once

#include "graftwork/base/output_file.h"
#include "graftwork/graph/model.h"

namespace graftwork::onnx_io {

/// Loads a model from files that are written but have no names yet. `data` may be null.
Model load_staged(const OutputFile& model, const OutputFile* data);

}  // namespace graftwork::onnx_io
