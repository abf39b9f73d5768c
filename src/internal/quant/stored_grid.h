#pragma once

#include <functional>
#include <map>
#include <optional>
#include <span>

#include "graftwork/formats/safetensors/checkpoint.h"

namespace graftwork::quant {

/// A quantized matrix of integers or of float8 rows, whatever its format. Rounding its values on
/// its scales gives its codes back. All are lazy, and in float32.
struct StoredGrid {
  unsigned bits = 4;
  bool is_float8 = false;
  int64_t group = 0;  ///< 0 for a whole row.
  Tensor values;
  Tensor steps;                 ///< [rows, groups].
  std::optional<Tensor> zeros;  ///< Nothing if all are 0.

  /// With a scale for each `size` columns, which must divide a group that is not a whole row.
  StoredGrid in_groups_of(int64_t size) const;
};

using StoredGrids = std::map<std::string, StoredGrid>;

/// By the names of the dense tensors. Float4, float8 in blocks and reordered groups are left out.
StoredGrids find_stored_grids(const Checkpoint& checkpoint);

/// Matrices that are rounded alike as one, with `join` applied to each part. Nothing if they are
/// not.
std::optional<StoredGrid> join_grids(std::span<const StoredGrid> grids,
                                     const std::function<Tensor(const std::vector<Tensor>&)>& join);

}  // namespace graftwork::quant
