#include <algorithm>
#include <bit>
#include <cmath>
#include <mutex>

#include "internal/base/checked.h"
#include "internal/kernels/packing.h"
#include "internal/quant/lazy_matrix.h"
#include "internal/tensor/rows.h"
#include "quant/parts.h"

namespace graftwork::quant {
namespace {

using kernels::CodeFormat;
using kernels::ScaleRule;

constexpr uint64_t kMostKeptBytes = uint64_t{8} << 20;
constexpr uint64_t kZerosInAWord = 8;

float rounded_to(DType dtype, float value) {
  return static_cast<float>(
      decode_element(dtype, round_to_float(dtype, value, Overflow::ToInfinity)));
}

/// It maps the magnitude to the largest scale times the largest code.
float global_scale_for(DType dtype, float magnitude) {
  const float least = dtype == DType::Float16 ? 0x1p-14F : 0x1p-126F;
  const float scale =
      rounded_to(dtype, rounded_to(dtype, 1 / std::max(magnitude, least)) * (448 * 6));
  return std::isfinite(scale) ? scale : 1;
}

/// The scales of one row, or of one row of blocks.
struct RowScales {
  explicit RowScales(size_t groups)
      : lows(groups), highs(groups), scales(groups), steps(groups), zeros(groups) {}

  void choose(const kernels::Quantization& how) {
    kernels::choose_scales(how, lows, highs, {scales, steps, zeros});
  }

  std::vector<float> lows;
  std::vector<float> highs;
  std::vector<float> scales;
  std::vector<float> steps;
  std::vector<float> zeros;
};

/// The stored scales and zero points of some rows, with a byte for each zero point.
struct ScaleBytes {
  std::vector<std::byte> scales;
  std::vector<std::byte> zeros;
};

/// Makes any rows of each part. The codes come first in a file, so their scales are kept until
/// those have been read too.
class Quantizer {
 public:
  Quantizer(std::string name, Tensor dense, const Scheme& scheme, float magnitude)
      : name_(std::move(name)),
        dense_(std::move(dense)),
        scheme_(scheme),
        how_{scheme.codes, scheme.rule,
             float_format(dense_.dtype()).value_or(kernels::FloatFormat()),
             scheme.has_global_scale() ? global_scale_for(dense_.dtype(), magnitude) : 1},
        rows_(dense_.shape().at(0)),
        columns_(dense_.shape().at(1)),
        group_(scheme.group_size != 0 ? scheme.group_size : columns_),
        groups_(divide_up(columns_, group_)),
        bands_(scheme.has_blocks ? divide_up(rows_, kBlockSize) : 0),
        is_encoded_(rows_),
        unread_rows_(has_zeros() ? rows_ + round_up(rows_, kZerosInAWord) : rows_) {}

  float global_scale() const { return how_.global_scale; }
  uint64_t groups() const { return groups_; }
  bool has_zeros() const { return scheme_.rule == ScaleRule::Asymmetric; }

  DType scale_type() const {
    const DType of_floats = scheme_.has_global_scale() ? DType::Float8E4M3FN : dense_.dtype();
    return scheme_.rule == ScaleRule::PowerOfTwo ? DType::UInt8 : of_floats;
  }

  uint64_t scale_row_bytes() const { return groups_ * bits_of(scale_type()) / 8; }

  void make_codes(uint64_t first, uint64_t count, Bytes out) {
    const uint64_t row_bytes = out.size() / count;
    RowScales own(groups_);
    ScaleBytes made = room_for(scheme_.has_blocks ? 0 : count);
    std::vector<std::byte> loose(row_bytes == columns_ ? 0 : columns_);
    std::vector<kernels::SquareSums> sums;
    visit_float_rows(dense_, columns_, first, count, [&](uint64_t row, std::span<float> values) {
      if (!scheme_.has_blocks) {
        measure(values, own);
        store(own, row - first, made);
      }
      const Bytes codes = out.subspan((row - first) * row_bytes, row_bytes);
      sums.push_back(kernels::encode_codes(
          how_, values, group_, scheme_.has_blocks ? band_scales(row / kBlockSize) : own.steps,
          has_zeros() ? own.zeros : std::span<float>(), loose.empty() ? codes : Bytes(loose)));
      if (!loose.empty()) {
        kernels::pack_elements(4, loose, codes);
      }
      if (!std::isfinite(sums.back().values)) {
        require_finite(name_, values);
      }
    });
    record(first, sums, made);
  }

  void make_scales(uint64_t first, uint64_t count, Bytes out) {
    if (!scheme_.has_blocks) {
      std::ranges::copy(recall(first, count, count).scales, out.begin());
      return;
    }
    for (uint64_t band = 0; band < count; ++band) {
      kernels::narrow_floats(band_scales(first + band), how_.weight_format,
                             out.subspan(band * scale_row_bytes(), scale_row_bytes()));
    }
  }

  /// A word has those of eight rows.
  void make_zeros(uint64_t first, uint64_t count, Bytes out) {
    const uint64_t rows = std::min(count * kZerosInAWord, rows_ - first * kZerosInAWord);
    const ScaleBytes known = recall(first * kZerosInAWord, rows, count * kZerosInAWord);
    std::ranges::fill(out, std::byte());
    for (uint64_t row = 0; row < rows; ++row) {
      for (uint64_t group = 0; group < groups_; ++group) {
        out[(row / kZerosInAWord * groups_ + group) * 4 + row % kZerosInAWord / 2] |=
            known.zeros[row * groups_ + group] << (row % 2 * 4);
      }
    }
  }

  std::vector<double> square_sums() const {
    const std::scoped_lock lock(mutex_);
    return encoded_rows_ == rows_ ? std::vector{errors_, values_} : std::vector<double>();
  }

 private:
  struct Band {
    std::once_flag is_measured;
    std::vector<float> scales;
  };

  ScaleBytes room_for(uint64_t rows) const {
    return {std::vector<std::byte>(rows * scale_row_bytes()),
            std::vector<std::byte>(has_zeros() ? rows * groups_ : 0)};
  }

  void measure(std::span<const float> values, RowScales& row) const {
    if (has_zeros()) {
      kernels::find_ranges(values, group_, row.lows, row.highs);
    } else {
      kernels::find_magnitudes(values, group_, row.highs);
    }
    row.choose(how_);
  }

  std::span<const float> band_scales(uint64_t index) {
    Band& band = bands_[index];
    std::call_once(band.is_measured, [&] {
      RowScales all(groups_);
      const uint64_t first = index * kBlockSize;
      visit_float_rows(dense_, columns_, first, std::min<uint64_t>(kBlockSize, rows_ - first),
                       [&](uint64_t /*row*/, std::span<float> values) {
                         kernels::find_magnitudes(values, group_, all.lows);
                         std::ranges::transform(all.lows, all.highs, all.highs.begin(),
                                                std::ranges::max);
                       });
      all.choose(how_);
      band.scales = std::move(all.scales);
    });
    return band.scales;
  }

  void store(const RowScales& row, uint64_t place, ScaleBytes& to) const {
    const Bytes scales = Bytes(to.scales).subspan(place * scale_row_bytes(), scale_row_bytes());
    if (scheme_.has_global_scale()) {
      kernels::encode_codes({CodeFormat::Float8}, row.scales, groups_, std::array{1.0F}, {},
                            scales);
    } else if (scheme_.rule == ScaleRule::PowerOfTwo) {
      std::ranges::transform(row.scales, scales.begin(), [](float scale) {
        return static_cast<std::byte>(std::bit_cast<uint32_t>(scale) >> 23);
      });
    } else {
      kernels::narrow_floats(row.scales, how_.weight_format, scales);
    }
    for (uint64_t group = 0; has_zeros() && group < groups_; ++group) {
      to.zeros[place * groups_ + group] = static_cast<std::byte>(std::lround(row.zeros[group] + 8));
    }
  }

  void copy_rows(const ScaleBytes& from, uint64_t first, uint64_t count, ScaleBytes& to,
                 uint64_t place) const {
    std::ranges::copy(
        std::span(from.scales).subspan(first * scale_row_bytes(), count * scale_row_bytes()),
        &to.scales[place * scale_row_bytes()]);
    if (has_zeros()) {
      std::ranges::copy(std::span(from.zeros).subspan(first * groups_, count * groups_),
                        &to.zeros[place * groups_]);
    }
  }

  /// A row may be encoded twice, and counts once.
  void record(uint64_t first, const std::vector<kernels::SquareSums>& sums,
              const ScaleBytes& made) {
    const std::scoped_lock lock(mutex_);
    if (encoded_rows_ == 0 && !made.scales.empty() && unread_rows_ > 0 &&
        rows_ * (scale_row_bytes() + (has_zeros() ? groups_ : 0)) <= kMostKeptBytes) {
      kept_ = room_for(rows_);
    }
    if (!kept_.scales.empty()) {
      copy_rows(made, 0, sums.size(), kept_, first);
    }
    for (uint64_t row = 0; row < sums.size(); ++row) {
      if (!is_encoded_[first + row]) {
        is_encoded_[first + row] = true;
        ++encoded_rows_;
        errors_ += sums[row].errors;
        values_ += sums[row].values;
      }
    }
  }

  /// What is kept of those rows, and the rest anew. `share` counts towards having read them all.
  ScaleBytes recall(uint64_t first, uint64_t count, uint64_t share) {
    ScaleBytes result = room_for(count);
    std::vector<bool> is_known(count);
    {
      const std::scoped_lock lock(mutex_);
      if (!kept_.scales.empty()) {
        copy_rows(kept_, first, count, result, 0);
        std::copy_n(is_encoded_.begin() + static_cast<int64_t>(first), count, is_known.begin());
      }
      unread_rows_ -= std::min(share, unread_rows_);
      if (unread_rows_ == 0) {
        kept_ = {};
      }
    }
    RowScales own(groups_);
    for (auto start = std::ranges::find(is_known, false); start != is_known.end();) {
      const auto end = std::find(start, is_known.end(), true);
      visit_float_rows(dense_, columns_, first + (start - is_known.begin()), end - start,
                       [&](uint64_t row, std::span<float> values) {
                         measure(values, own);
                         store(own, row - first, result);
                       });
      start = std::find(end, is_known.end(), false);
    }
    return result;
  }

  std::string name_;
  Tensor dense_;
  Scheme scheme_;
  kernels::Quantization how_;
  uint64_t rows_;
  uint64_t columns_;
  uint64_t group_;
  uint64_t groups_;  ///< In a row.
  std::vector<Band> bands_;

  mutable std::mutex mutex_;
  std::vector<bool> is_encoded_;
  uint64_t encoded_rows_ = 0;
  double errors_ = 0;
  double values_ = 0;
  ScaleBytes kept_;
  uint64_t unread_rows_;
};

class CodeSource final : public RowSource, public Gauge {
 public:
  CodeSource(const std::shared_ptr<Quantizer>& quantizer, const Tensor& dense, uint64_t row_bytes)
      : RowSource(dense.shape()[0], row_bytes, std::bind_front(&Quantizer::make_codes, quantizer),
                  rows_at_once_for(dense, dense.byte_size() / dense.shape()[0])),
        quantizer_(quantizer) {}

  std::vector<double> reading() const override { return quantizer_->square_sums(); }

 private:
  std::shared_ptr<Quantizer> quantizer_;
};

}  // namespace

TensorMap quantize_matrix(const std::string& name, const Tensor& dense, const Scheme& scheme,
                          float magnitude) {
  const auto quantizer = std::make_shared<Quantizer>(name, dense, scheme, magnitude);
  const int64_t rows = dense.shape()[0];
  const int64_t row_bytes = dense.shape()[1] * bits_of(scheme.codes) / 8;
  const auto codes = std::make_shared<CodeSource>(quantizer, dense, row_bytes);
  const auto by_group = [&](DType dtype, uint64_t count, auto make) {
    const Shape shape = {static_cast<int64_t>(count), static_cast<int64_t>(quantizer->groups())};
    return Tensor(dtype, shape,
                  std::make_shared<RowSource>(count, quantizer->groups() * bits_of(dtype) / 8,
                                              std::bind_front(make, quantizer)));
  };
  TensorMap parts;
  parts["weight_scale"] =
      by_group(quantizer->scale_type(), divide_up(rows, scheme.has_blocks ? kBlockSize : 1),
               &Quantizer::make_scales);
  if (!scheme.is_packed()) {
    parts["weight"] = {scheme.codes == CodeFormat::Int8 ? DType::Int8 : DType::Float8E4M3FN,
                       dense.shape(), codes};
  } else if (scheme.codes == CodeFormat::Float4) {
    parts["weight_packed"] = {DType::UInt8, {rows, row_bytes}, codes};
  } else {
    parts["weight_packed"] = {DType::Int32, {rows, row_bytes / 4}, codes};
    parts["weight_shape"] = Tensor::from_integers(dense.shape());
  }
  if (quantizer->has_zeros()) {
    parts["weight_zero_point"] =
        by_group(DType::Int32, divide_up(rows, kZerosInAWord), &Quantizer::make_zeros);
  }
  if (scheme.has_global_scale()) {
    parts["weight_global_scale"] =
        Tensor::from_numbers(DType::Float32, {1}, std::vector<double>{quantizer->global_scale()});
  }
  return parts;
}

}  // namespace graftwork::quant
