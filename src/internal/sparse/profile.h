#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "graftwork/base/execution.h"
#include "graftwork/tensor/tensor.h"

namespace graftwork {

/// What one pass over a tensor finds out, and all that a format needs to encode it lazily.
struct SparsityProfile {
  uint64_t nonzeros = 0;
  bool is_two_four = false;  ///< In groups of four consecutive elements of the flattened tensor.
  std::vector<uint32_t> tile_nonzeros;
};

/// Whether the type has whole-byte elements and a zero, as `profile_tensors` needs.
bool can_be_profiled(DType dtype);

/// Streams through the tensors on all threads.
std::vector<SparsityProfile> profile_tensors(std::span<const Tensor> tensors,
                                             const Execution& execution);

}  // namespace graftwork
