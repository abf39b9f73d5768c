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

}  // namespace graftwork
