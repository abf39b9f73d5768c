#pragma once

#include <functional>
#include <span>
#include <vector>

#include "graftwork/tensor/tensor.h"

namespace graftwork::quant {

/// Part of a matrix.
struct Area {
  uint64_t first_row = 0;
  uint64_t rows = 0;
  uint64_t first_column = 0;
  uint64_t columns = 0;
};

/// Reads a float matrix in tiles that are cheap to fetch, whether it is stored by rows or columns.
class MatrixTiles {
 public:
  /// No tile cuts a run of `group` columns. Columns past the matrix's end read as zeros.
  MatrixTiles(const Tensor& matrix, uint64_t group);

  std::vector<Area> cut(const Area& area) const;

  /// Calls `use` for parts of the tile that fit the cache, with their values row by row. All parts
  /// but the last have a multiple of `row_unit` rows.
  void visit(const Area& tile, uint64_t row_unit,
             const std::function<void(const Area&, std::span<float>)>& use) const;

 private:
  Tensor stored_;
  bool is_by_columns_ = false;
  uint64_t columns_;
  uint64_t band_;
};

}  // namespace graftwork::quant
