#pragma once

#include <cstdint>
#include <optional>

#include "graftwork/tensor/tensor.h"
#include "internal/base/scratch.h"

namespace graftwork {

/// How much of a scattered source each thread reads at once.
uint64_t large_read_size(const Execution& execution);

/// A run of a tensor's elements that is cheap to read in small parts. If the tensor is scattered,
/// the run is read at once, into one of the calling thread's buffers.
class Piece {
 public:
  /// In elements, and a multiple of `unit`. 0 if the tensor needs no pieces, or none would fit.
  static uint64_t length_for(const Tensor& tensor, uint64_t unit, const Execution& execution);

  /// The one at `index`, of those of that length. The last may be shorter.
  Piece(const Tensor& whole, uint64_t length, uint64_t index);

  /// It has one axis, and must not outlive the piece.
  const Tensor& tensor() const { return tensor_; }

 private:
  std::optional<Scratch> copy_;
  Tensor tensor_;
};

}  // namespace graftwork
