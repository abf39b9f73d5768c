#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "graftwork/base/execution.h"
#include "graftwork/tensor/tensor.h"
#include "internal/kernels/two_four.h"

namespace graftwork {

// A group is four elements that lie `stride` elements apart, so the groups along an axis have that
// axis's stride. The element count must be a multiple of 4 * `stride`.

/// How the kernels see one (unpacked) element of `dtype`; nothing if the type has no zero to count.
std::optional<kernels::ElementFormat> element_format_of(DType dtype);

/// Whether sparse tensor cores take the type: the 32-, 16- and 8-bit floats, int8 and int4.
bool has_sparse_hardware(DType dtype);

/// A lazy copy of `tensor` that keeps the two largest magnitudes of each group. Of equal magnitudes
/// the later is kept, and NaN counts as the largest.
Tensor prune_two_four(const Tensor& tensor, uint64_t stride);

struct ScanRequest {
  Tensor tensor;
  uint64_t stride = 0;  ///< 0 if there are no groups to look at.
};

struct ScanResult {
  uint64_t zeros = 0;        ///< -0 included.
  bool is_two_four = false;  ///< Each group has at least two zeros.
};

enum class ScanDepth : uint8_t {
  CountZeros,
  PatternOnly,  ///< Leaves `zeros` at 0, and stops reading a tensor at its first dense group.
};

/// Streams through the tensors on all threads. Each must have an `element_format_of`.
std::vector<ScanResult> scan_tensors(std::span<const ScanRequest> requests, ScanDepth depth,
                                     const Execution& execution);

/// False for a type that has no zero.
bool is_all_zeros(const Tensor& tensor);

}  // namespace graftwork
