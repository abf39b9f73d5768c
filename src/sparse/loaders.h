#pragma once

#include <optional>
#include <string>

#include "graftwork/formats/safetensors/checkpoint.h"

namespace graftwork::sparse {

/// Why a model's own library does not load it compressed, even with compressed-tensors 0.14.
struct LoaderFault {
  std::string reason;
  bool is_silent = false;  ///< Whether it would give another model rather than an error.
};

std::optional<LoaderFault> find_loader_fault(const Checkpoint& checkpoint);

}  // namespace graftwork::sparse
