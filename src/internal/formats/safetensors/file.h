#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "graftwork/tensor/tensor_map.h"
#include "internal/base/file.h"

namespace graftwork {

/// The content of one safetensors file.
struct Safetensors {
  TensorMap tensors;
  std::optional<TextMap> metadata;
};

/// Reads and validates the header. The tensors stay in the file.
Safetensors read_safetensors(const std::shared_ptr<const InputFile>& file);

/// The bytes of a safetensors file, lazily. Each tensor is aligned for its type.
SourcePtr safetensors_source(const Safetensors& content);

}  // namespace graftwork
