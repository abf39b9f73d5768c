#pragma once

#include <cstdint>
#include <memory>

#include "graftwork/tensor/tensor.h"
#include "internal/base/file.h"

namespace graftwork {

/// Keeps computed tensors out of memory, in an unnamed file in the temporary folder. The file is
/// made when first needed and lasts as long as any tensor in it.
class TensorStore {
 public:
  /// Computes the tensor now, and returns one that no longer depends on its sources. A small one
  /// stays in memory.
  Tensor keep(const Tensor& tensor);

 private:
  std::shared_ptr<const Descriptor> file_;
  uint64_t size_ = 0;
};

}  // namespace graftwork
