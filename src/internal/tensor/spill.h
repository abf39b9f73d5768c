#pragma once

#include <memory>
#include <unordered_map>

#include "graftwork/tensor/tensor.h"

namespace graftwork {

class SpillFile;

/// Keeps computed tensors out of memory, in an unnamed file in the temporary folder. The file is
/// made when first needed and lasts as long as any tensor in it.
class TensorStore {
 public:
  TensorStore();

  /// Computes the tensor now, and returns one that no longer depends on its sources. A small one
  /// stays in memory.
  Tensor keep(const Tensor& tensor);

  /// The tensor itself, unless it is scattered. Then a copy that is cheap to read in any order, and
  /// whose parts are kept as they are first read.
  Tensor in_order(const Tensor& tensor);

 private:
  std::shared_ptr<SpillFile> file_;
  std::unordered_map<const ByteSource*, SourcePtr> ordered_;
};

}  // namespace graftwork
