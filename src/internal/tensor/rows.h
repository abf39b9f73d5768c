#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "graftwork/tensor/tensor.h"
#include "internal/kernels/floats.h"

// For tensors that are computed from others a row at a time.
namespace graftwork {

/// Fills `out` with the whole rows from `first` on.
using RowMaker = std::function<void(uint64_t first, uint64_t count, Bytes out)>;

class RowSource : public ByteSource {
 public:
  /// `rows_at_once` is 0, or else how many to ask for at once as their inputs are scattered.
  RowSource(uint64_t rows, uint64_t row_bytes, RowMaker make, uint64_t rows_at_once = 0);

  std::vector<ScatteredRange> scattered_ranges() const override;

 private:
  void read_range(uint64_t offset, Bytes out) const override;

  uint64_t row_bytes_;
  uint64_t rows_at_once_;
  RowMaker make_;
};

/// For `RowSource`: 0, unless the input is scattered. Then enough for a few MiB of such rows.
uint64_t rows_at_once_for(const Tensor& input, uint64_t row_bytes);

/// Nothing unless it is float32, float16 or bfloat16.
std::optional<kernels::FloatFormat> float_format(DType dtype);

/// Calls `use(row, values)` for some rows of `width` elements of a tensor in one of those types.
void visit_float_rows(const Tensor& tensor, uint64_t width, uint64_t first, uint64_t count,
                      const std::function<void(uint64_t, std::span<float>)>& use);

}  // namespace graftwork
