#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "graftwork/tensor/tensor.h"

namespace graftwork {

using TensorMap = std::map<std::string, Tensor>;
using TextMap = std::map<std::string, std::string>;

/// Whether any tensor's name starts with `prefix`.
inline bool has_prefix(const TensorMap& tensors, const std::string& prefix) {
  const auto next = tensors.lower_bound(prefix);
  return next != tensors.end() && next->first.starts_with(prefix);
}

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
