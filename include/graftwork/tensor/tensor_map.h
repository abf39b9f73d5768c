#pragma once

#include <map>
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

inline uint64_t total_bytes(const TensorMap& tensors) {
  uint64_t bytes = 0;
  for (const auto& [name, tensor] : tensors) {
    bytes += tensor.byte_size();
  }
  return bytes;
}

}  // namespace graftwork
