#include "quant/matrix_tiles.h"

#include <algorithm>

#include "internal/base/checked.h"
#include "internal/base/scratch.h"
#include "internal/kernels/transpose.h"
#include "internal/tensor/rows.h"
#include "internal/tensor/view.h"

namespace graftwork::quant {
namespace {

constexpr uint64_t kTileElements = uint64_t{256} << 10;
constexpr uint64_t kPartElements = uint64_t{8} << 10;
constexpr uint64_t kBandColumns = 128;  // Their 4-bit codes fill a cache line.
constexpr uint64_t kLongestBand = 8192;
constexpr uint64_t kTileRowUnit = 32;

bool is_scattered(const Tensor& tensor) { return !tensor.source()->scattered_ranges().empty(); }

/// `area` is in terms of the tensor as it is stored.
void fetch(const Tensor& stored, const Area& area, Bytes out) {
  const uint64_t size = bits_of(stored.dtype()) / 8;
  const uint64_t pitch = stored.shape()[1] * size;
  const uint64_t start = area.first_row * pitch + area.first_column * size;
  const uint64_t length = area.columns * size;
  if (length == pitch) {
    stored.source()->read(start, out);
    return;
  }
  for (uint64_t row = 0; row < area.rows; ++row) {
    stored.source()->read(start + row * pitch, out.subspan(row * length, length));
  }
}

}  // namespace

MatrixTiles::MatrixTiles(const Tensor& matrix, uint64_t group)
    : stored_(matrix), columns_(matrix.shape()[1]), band_(round_up(kBandColumns, group)) {
  if (Tensor turned = transpose_tensor(matrix, Shape{1, 0});
      is_scattered(matrix) && !is_scattered(turned)) {
    stored_ = std::move(turned);
    is_by_columns_ = true;
  }
}

std::vector<Area> MatrixTiles::cut(const Area& area) const {
  const uint64_t width = is_by_columns_ ? band_ : area.columns;
  const uint64_t height =
      is_by_columns_ ? kLongestBand : round_up(divide_up(kTileElements, width), kTileRowUnit);
  const uint64_t across = divide_up(area.columns, width);
  std::vector<Area> tiles;
  for (uint64_t row = 0; row < area.rows; row += height) {
    for (uint64_t turn = 0; turn < across; ++turn) {
      // From the two halves in turn, so that two threads seldom write to one cache line.
      const uint64_t column = (turn / 2 + turn % 2 * divide_up(across, 2)) * width;
      tiles.push_back({area.first_row + row, std::min(height, area.rows - row),
                       area.first_column + column, std::min(width, area.columns - column)});
    }
  }
  return tiles;
}

void MatrixTiles::visit(const Area& tile, uint64_t row_unit,
                        const std::function<void(const Area&, std::span<float>)>& use) const {
  const kernels::FloatFormat format =
      float_format(stored_.dtype()).value_or(kernels::FloatFormat());
  const uint64_t size = bits_of(stored_.dtype()) / 8;
  const uint64_t real = std::min(tile.columns, columns_ - tile.first_column);
  const Scratch raw(tile.rows * real * size);
  fetch(stored_,
        is_by_columns_ ? Area{tile.first_column, real, tile.first_row, tile.rows}
                       : Area{tile.first_row, tile.rows, tile.first_column, real},
        raw.bytes());

  const uint64_t height = round_up(divide_up(kPartElements, tile.columns), row_unit);
  const Scratch turned(is_by_columns_ ? height * real * size : 0);
  const Scratch wide(height * tile.columns * sizeof(float));
  for (uint64_t first = 0; first < tile.rows; first += height) {
    const uint64_t rows = std::min(height, tile.rows - first);
    ConstBytes bytes = raw.bytes().subspan(first * real * size, rows * real * size);
    if (is_by_columns_) {
      kernels::transpose({size, real, rows, &raw.bytes()[first * size], tile.rows * size,
                          turned.bytes().data(), real * size});
      bytes = turned.bytes().first(bytes.size());
    }
    const std::span values(reinterpret_cast<float*>(wide.bytes().data()), rows * tile.columns);
    if (real == tile.columns) {
      kernels::widen_floats(format, bytes, values);
    }
    for (uint64_t row = 0; real != tile.columns && row < rows; ++row) {
      const std::span own = values.subspan(row * tile.columns, tile.columns);
      kernels::widen_floats(format, bytes.subspan(row * real * size, real * size), own.first(real));
      std::ranges::fill(own.subspan(real), 0.0F);
    }
    use({tile.first_row + first, rows, tile.first_column, tile.columns}, values);
  }
}

}  // namespace graftwork::quant
