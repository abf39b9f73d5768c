#pragma once

#include "formats/onnx/external_data.h"

namespace graftwork::onnx_io {

/// Loads a model that has no path. `resolver` supplies its external data.
Model load_bytes(const SourcePtr& bytes, const DataResolver& resolver);

}  // namespace graftwork::onnx_io
