#include "internal/quant/lazy_matrix.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <mutex>

#include "internal/base/checked.h"
#include "internal/base/scratch.h"
#include "internal/base/shared_work.h"
#include "internal/kernels/packing.h"
#include "internal/kernels/transpose.h"
#include "internal/tensor/cast.h"
#include "internal/tensor/rows.h"
#include "internal/tensor/view.h"
#include "quant/matrix_tiles.h"

namespace graftwork::quant {
namespace {

constexpr uint64_t kStripBytes = uint64_t{6} << 20;
constexpr uint64_t kStripUnit = 128;
constexpr uint64_t kTransposedRows = 64;

/// Copies a matrix of `rows` dense rows into a wider one, or into its transpose.
void place(ConstBytes from, uint64_t rows, uint64_t element_bytes, bool transposes, std::byte* to,
           uint64_t pitch) {
  const uint64_t length = from.size() / rows;
  if (transposes) {
    kernels::transpose(
        {element_bytes, rows, length / element_bytes, from.data(), length, to, pitch});
    return;
  }
  for (uint64_t row = 0; row < rows; ++row) {
    std::memcpy(to + row * pitch, &from[row * length], length);
    __builtin_prefetch(to + (row + rows) * pitch, 1, 2);  // For the next call.
  }
}

/// A strip is some of the stored rows of the codes, and is computed as a whole.
class StripQuantizer {
 public:
  enum class Part : uint8_t { Codes, Scales, Zeros };

  StripQuantizer(std::string name, const Tensor& matrix, const Grid& grid, CodeLayout layout,
                 std::optional<Tensor> scales, std::optional<Tensor> zeros,
                 std::shared_ptr<RecentParts> recent)
      : name_(std::move(name)),
        grid_(grid),
        layout_(layout),
        tiles_(matrix, std::max<int64_t>(grid.group, 1)),
        rows_(matrix.shape()[0]),
        groups_(grid.groups_in(matrix.shape()[1])),
        columns_(groups_ * grid.group_in(matrix.shape()[1])),
        given_steps_(std::move(scales)),
        given_zeros_(std::move(zeros)),
        recent_(std::move(recent)),
        height_(round_up(divide_up(kStripBytes, row_bytes(Part::Codes)),
                         std::max<uint64_t>(kStripUnit, grid.group))),
        strips_(divide_up(stored_rows(), height_)) {}

  uint64_t rows() const { return rows_; }
  uint64_t groups() const { return groups_; }

  uint64_t size_of(Part part) const { return offset_in(part, stored_rows()); }

  void read(Part part, uint64_t offset, Bytes out) {
    const uint64_t strip_bytes = offset_in(part, height_);
    for (uint64_t index = offset / strip_bytes; index * strip_bytes < offset + out.size();
         ++index) {
      copy_overlap(*bytes_of(part, index), index * strip_bytes, out, offset);
    }
  }

  /// Where a row has one step, finding that takes a pass of its own.
  const std::vector<float>& row_steps() {
    const std::vector<Area> tiles = tiles_.cut({0, rows_, 0, columns_});
    measuring_.join(tiles.size(), [&](uint64_t index) {
      tiles_.visit(tiles[index], 1, std::bind_front(&StripQuantizer::widen_row_ranges, this));
    });
    std::call_once(has_row_steps_, [&] {
      row_steps_.resize(rows_);
      std::vector<float> zeros(rows_);
      fit_scales(grid_, row_lows_, row_highs_, row_steps_, zeros);
      row_lows_ = row_highs_ = std::vector<float>();
    });
    return row_steps_;
  }

  std::optional<double> relative_error() const {
    const std::scoped_lock lock(mutex_);
    double errors = 0;
    double values = 0;
    for (const Slot& slot : strips_) {
      if (!slot.sums) {
        return std::nullopt;
      }
      errors += slot.sums->first;
      values += slot.sums->second;
    }
    return values > 0 ? std::sqrt(errors / values) : 0;
  }

 private:
  using Sums = std::pair<double, double>;

  struct Strip {
    Area area;
    std::vector<Area> tiles;
    std::vector<Sums> sums;
    std::array<PartPtr, 3> parts;
    Scales given;
    SharedWork work;

    Bytes bytes(Part part) const { return *parts.at(static_cast<size_t>(part)); }
  };

  struct Slot {
    std::weak_ptr<Strip> in_work;
    std::array<std::weak_ptr<const Bytes>, 3> parts;
    std::optional<Sums> sums;
  };

  PartCache& cache_for(Part part) const {
    return part == Part::Codes ? recent_->codes : recent_->scales;
  }

  uint64_t stored_rows() const { return layout_.is_transposed ? columns_ : rows_; }
  uint64_t scale_bytes() const { return bits_of(grid_.scale_type) / 8; }

  uint64_t row_bytes(Part part) const {
    if (part == Part::Codes) {
      return (layout_.is_transposed ? rows_ : columns_) * grid_.bits() / 8;
    }
    if (part == Part::Scales) {
      return (layout_.is_transposed ? rows_ : groups_) * scale_bytes();
    }
    return grid_.has_zeros() ? divide_up(groups_ * grid_.bits(), 8) : 0;
  }

  /// Where the part starts for that row of the stored codes.
  uint64_t offset_in(Part part, uint64_t row) const {
    const bool is_by_group = part != Part::Codes && layout_.is_transposed;
    return (is_by_group ? row / (columns_ / groups_) : row) * row_bytes(part);
  }

  void widen_row_ranges(const Area& area, std::span<const float> values) {
    std::vector<float> lows(area.rows);
    std::vector<float> highs(area.rows);
    find_extremes(grid_, values, area.columns, lows, highs);
    const std::scoped_lock lock(mutex_);
    row_lows_.resize(rows_);
    row_highs_.resize(rows_);
    for (uint64_t row = 0; row < area.rows; ++row) {
      row_lows_[area.first_row + row] = std::min(row_lows_[area.first_row + row], lows[row]);
      row_highs_[area.first_row + row] = std::max(row_highs_[area.first_row + row], highs[row]);
    }
  }

  std::vector<float> given_for(const std::optional<Tensor>& given, const Area& area) const {
    std::vector<float> values(given ? area.rows * groups_ : 0);
    if (given) {
      given->source()->read(area.first_row * groups_ * sizeof(float),
                            std::as_writable_bytes(std::span(values)));
    }
    return values;
  }

  std::shared_ptr<Strip> start_strip(uint64_t index) const {
    const uint64_t first = index * height_;
    const uint64_t count = std::min(height_, stored_rows() - first);
    auto strip = std::make_shared<Strip>();
    strip->area =
        layout_.is_transposed ? Area{0, rows_, first, count} : Area{first, count, 0, columns_};
    strip->tiles = tiles_.cut(strip->area);
    strip->sums.resize(strip->tiles.size());
    for (const Part part : {Part::Codes, Part::Scales, Part::Zeros}) {
      strip->parts.at(static_cast<size_t>(part)) = cache_for(part).allocate(offset_in(part, count));
    }
    std::ranges::fill(strip->bytes(Part::Zeros), std::byte());
    strip->given = {given_for(given_steps_, strip->area), given_for(given_zeros_, strip->area)};
    return strip;
  }

  PartPtr bytes_of(Part part, uint64_t index) {
    Slot& slot = strips_[index];
    std::unique_lock lock(mutex_);
    if (PartPtr known = slot.parts.at(static_cast<size_t>(part)).lock()) {
      return known;
    }
    std::shared_ptr<Strip> strip = slot.in_work.lock();
    if (!strip) {
      slot.in_work = strip = start_strip(index);
    }
    lock.unlock();
    const float* const steps =
        grid_.group == 0 && !given_steps_ ? row_steps().data() + strip->area.first_row : nullptr;
    strip->work.join(strip->tiles.size(), [&](uint64_t tile) {
      tiles_.visit(strip->tiles[tile], layout_.is_transposed ? kTransposedRows : 1,
                   [&](const Area& area, std::span<float> values) {
                     encode(*strip, area, values, steps, strip->sums[tile]);
                   });
    });
    lock.lock();
    if (slot.in_work.lock() == strip) {
      publish(*strip, slot);
    }
    return strip->parts.at(static_cast<size_t>(part));
  }

  void publish(const Strip& strip, Slot& slot) {
    Sums total;
    for (const auto& [errors, values] : strip.sums) {
      total = {total.first + errors, total.second + values};
    }
    slot = {.sums = total};
    for (const Part part : {Part::Codes, Part::Scales, Part::Zeros}) {
      const auto index = static_cast<size_t>(part);
      slot.parts.at(index) = strip.parts.at(index);
      cache_for(part).keep(strip.parts.at(index));
    }
  }

  /// `steps_of_rows` start at the strip's first row, and are null unless `row_steps` has them.
  void encode(Strip& strip, const Area& area, std::span<const float> values,
              const float* steps_of_rows, Sums& sums) {
    const uint64_t group = grid_.group_in(static_cast<int64_t>(area.columns));
    const uint64_t across = area.columns / group;
    const uint64_t count = area.rows * across;
    const uint64_t top = area.first_row - strip.area.first_row;
    const uint64_t left = area.first_column / (columns_ / groups_);
    const Scratch numbers(4 * count * sizeof(float));
    const std::span all(reinterpret_cast<float*>(numbers.bytes().data()), 4 * count);
    const std::span steps = all.first(count);
    const std::span zeros = all.subspan(count, count);
    if (steps_of_rows != nullptr) {
      std::copy_n(steps_of_rows + top, count, steps.begin());
    } else if (!given_steps_) {
      kernels::find_ranges(values, group, all.subspan(2 * count, count), all.last(count));
      fit_scales(grid_, all.subspan(2 * count, count), all.last(count), steps, zeros);
    }
    for (uint64_t index = 0; given_steps_ && index < count; ++index) {
      const uint64_t at = (top + index / across) * groups_ + left + index % across;
      steps[index] = strip.given.steps[at];
      zeros[index] = given_zeros_ ? strip.given.zeros[at] : 0;
    }

    const Scratch codes(values.size());
    const kernels::SquareSums own =
        kernels::encode_codes({grid_.codes}, values, group, steps,
                              zeros.first(grid_.has_zeros() ? count : 0), codes.bytes());
    if (!std::isfinite(own.values)) {
      require_finite(name_, values);
    }
    sums = {sums.first + own.errors, sums.second + own.values};
    store_codes(strip, area, codes.bytes());
    if (grid_.group != 0) {
      store_scales(strip, {top, area.rows, left - strip.area.first_column / group, across}, steps,
                   zeros);
    }
  }

  void store_codes(const Strip& strip, const Area& area, Bytes codes) const {
    Area stored = {area.first_row - strip.area.first_row, area.rows, area.first_column,
                   area.columns};
    const Scratch turned(layout_.is_transposed ? codes.size() : 0);
    if (layout_.is_transposed) {
      place(codes, area.rows, 1, true, turned.bytes().data(), area.rows);
      codes = turned.bytes();
      stored = {area.first_column - strip.area.first_column, area.columns, area.first_row,
                area.rows};
    }
    const Scratch packed(grid_.bits() == 4 ? round_up(codes.size() / 2, sizeof(uint64_t)) : 0);
    if (grid_.bits() == 4) {
      kernels::pack_elements(4, codes, packed.bytes().first(codes.size() / 2));
      codes = packed.bytes().first(codes.size() / 2);
      for (size_t at = 0; layout_.is_signed && at < codes.size(); at += sizeof(uint64_t)) {
        *reinterpret_cast<uint64_t*>(&codes[at]) ^= 0x8888888888888888;
      }
    }
    const uint64_t pitch = row_bytes(Part::Codes);
    place(codes, stored.rows, 1, false,
          &strip.bytes(
              Part::Codes)[stored.first_row * pitch + stored.first_column * grid_.bits() / 8],
          pitch);
  }

  /// `area` counts groups, from the strip's corner.
  void store_scales(const Strip& strip, const Area& area, std::span<const float> steps,
                    std::span<const float> zeros) {
    const Scratch narrow(steps.size() * scale_bytes());
    kernels::narrow_floats(steps, float_format(grid_.scale_type).value_or(kernels::FloatFormat()),
                           narrow.bytes());
    const uint64_t pitch = row_bytes(Part::Scales);
    const uint64_t start = layout_.is_transposed
                               ? area.first_column * pitch + area.first_row * scale_bytes()
                               : area.first_row * pitch + area.first_column * scale_bytes();
    place(narrow.bytes(), area.rows, scale_bytes(), layout_.is_transposed,
          &strip.bytes(Part::Scales)[start], pitch);
    if (!grid_.has_zeros()) {
      return;
    }
    const std::scoped_lock lock(mutex_);  // Two tiles may share a byte.
    for (uint64_t index = 0; index < zeros.size(); ++index) {
      const uint64_t bit = (area.first_column + index % area.columns) * grid_.bits();
      const auto code = static_cast<unsigned>(zeros[index] - grid_.least);
      strip.bytes(Part::Zeros)[(area.first_row + index / area.columns) * row_bytes(Part::Zeros) +
                               bit / 8] |= static_cast<std::byte>(code << bit % 8);
    }
  }

  std::string name_;
  Grid grid_;
  CodeLayout layout_;
  MatrixTiles tiles_;
  uint64_t rows_;
  uint64_t groups_;   ///< In a row.
  uint64_t columns_;  ///< With the padding.
  std::optional<Tensor> given_steps_;
  std::optional<Tensor> given_zeros_;
  std::shared_ptr<RecentParts> recent_;
  uint64_t height_;  ///< Of a strip, in stored rows.

  mutable std::mutex mutex_;
  std::vector<Slot> strips_;
  SharedWork measuring_;
  std::once_flag has_row_steps_;
  std::vector<float> row_lows_;
  std::vector<float> row_highs_;
  std::vector<float> row_steps_;
};

SourcePtr source_of(const std::shared_ptr<StripQuantizer>& quantizer, StripQuantizer::Part part) {
  return std::make_shared<RowSource>(
      quantizer->size_of(part), 1,
      [=](uint64_t first, uint64_t /*count*/, Bytes out) { quantizer->read(part, first, out); });
}

}  // namespace

LazyMatrix quantize_lazily(std::string name, const Tensor& matrix, const Grid& grid,
                           CodeLayout layout, std::optional<Tensor> scales,
                           std::optional<Tensor> zeros, std::shared_ptr<RecentParts> recent) {
  using Part = StripQuantizer::Part;
  const auto quantizer = std::make_shared<StripQuantizer>(
      std::move(name), matrix, grid, layout, scales, std::move(zeros), std::move(recent));
  Shape shape = {static_cast<int64_t>(quantizer->rows()),
                 static_cast<int64_t>(quantizer->groups())};
  if (layout.is_transposed) {
    std::swap(shape[0], shape[1]);
  }
  LazyMatrix result = {.codes = source_of(quantizer, Part::Codes),
                       .zeros = grid.has_zeros() ? source_of(quantizer, Part::Zeros) : nullptr,
                       .relative_error = [quantizer] { return quantizer->relative_error(); }};
  if (grid.group != 0) {
    result.scales = {grid.scale_type, shape, source_of(quantizer, Part::Scales)};
    return result;
  }
  const auto read_steps = [quantizer](uint64_t first, uint64_t /*count*/, Bytes out) {
    std::memcpy(out.data(), &quantizer->row_steps()[first], out.size());
  };
  const SourcePtr steps =
      scales ? scales->source()
             : std::make_shared<RowSource>(quantizer->rows(), sizeof(float), read_steps);
  result.scales = cast_tensor({DType::Float32, shape, steps}, grid.scale_type);
  return result;
}

void require_finite(const std::string& name, std::span<const float> values) {
  const auto bad = std::ranges::find_if(values, [](float value) { return !std::isfinite(value); });
  if (bad != values.end()) {
    throw Error(
        ErrorCode::InvalidInput,
        std::string("cannot be quantized: it holds ") + (std::isnan(*bad) ? "NaN" : "infinity"), {},
        describe("tensor", name));
  }
}

}  // namespace graftwork::quant
