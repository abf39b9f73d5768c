#pragma once

#include "runtime/onnxruntime/library.h"

// Tensors to and from ONNX Runtime's values.
namespace graftwork::ort {

Owned<OrtValue> to_value(const Library& library, const Tensor& tensor);

/// Appends the value's tensors, which keep it alive. An empty optional has none.
void append_tensors(const Library& library, Owned<OrtValue> value, const std::string& name,
                    Sample& sample);

}  // namespace graftwork::ort
