#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>

#include "graftwork/tensor/measure.h"
#include "internal/base/checked.h"
#include "internal/base/limits.h"
#include "internal/kernels/packing.h"
#include "internal/tensor/cast.h"
#include "internal/tensor/rows.h"
#include "internal/tensor/view.h"
#include "internal/tensor/window.h"
#include "quant/parts.h"

namespace graftwork::quant {
namespace {

using kernels::CodeFormat;

constexpr std::array<unsigned, 8> kPlaceInAwqWord = {0, 4, 1, 5, 2, 6, 3, 7};
constexpr std::array kUnitStep = {1.0F};

/// Some rows of a matrix whose rows take `row_bytes`.
class RowWindow {
 public:
  RowWindow(const Tensor& matrix, uint64_t row_bytes, uint64_t first, uint64_t last)
      : first_(first),
        row_bytes_(row_bytes),
        window_(*matrix.source(), first * row_bytes, (last + 1 - first) * row_bytes) {}

  ConstBytes row(uint64_t index) const {
    return window_.bytes().subspan((index - first_) * row_bytes_, row_bytes_);
  }

 private:
  uint64_t first_;
  uint64_t row_bytes_;
  Window window_;
};

/// The parts are turned so that each has a row for one or several rows of the matrix.
class Decoder {
 public:
  Decoder(StoredMatrix stored, const TensorMap& parts)
      : stored_(std::move(stored)),
        bits_(bits_of(stored_.format)),
        in_a_word_(32 / bits_),
        columns_(stored_.columns()),
        all_rows_(count_elements(stored_.shape) / columns_),
        groups_(divide_up(columns_, stored_.group_columns)),
        scale_rows_(divide_up(stored_.rows(), stored_.group_rows)),
        codes_(turned(parts.at(stored_.codes))),
        scales_(turned(parts.at(stored_.scales))) {
    const uint64_t word_rows = divide_up(all_rows_, in_a_word_);
    const uint64_t code_bits = bits_of(codes_.dtype());
    code_row_bytes_ =
        is_awq() ? 4 * columns_ : round_up(columns_ * bits_, std::max<uint64_t>(code_bits, 8)) / 8;
    require_size(stored_.codes, codes_,
                 (is_awq() ? word_rows : all_rows_) * code_row_bytes_ * 8 / code_bits);
    require_size(stored_.scales, scales_, all_rows_ / stored_.rows() * scale_rows_ * groups_);
    if (!stored_.zeros.empty()) {
      zeros_ = turned(parts.at(stored_.zeros));
      require_size(stored_.zeros, *zeros_,
                   are_zeros_packed() ? word_rows * groups_ : scales_.element_count());
      zeros_ = are_zeros_packed() ? *zeros_ : cast_tensor(*zeros_, DType::Float32);
    }
    if (!stored_.global_scale.empty()) {
      require_size(stored_.global_scale, parts.at(stored_.global_scale), 1);
      inverse_scale_ = static_cast<float>(parts.at(stored_.global_scale).leading_numbers(1).at(0));
    }
    if (!stored_.groups.empty()) {
      require_size(stored_.groups, group_of_column_.emplace(parts.at(stored_.groups)), columns_);
    }
  }

  uint64_t rows() const { return all_rows_; }
  uint64_t row_bytes() const { return columns_ * bits_of(stored_.dtype) / 8; }
  uint64_t rows_at_once() const { return rows_at_once_for(codes_, row_bytes()); }

  void make_rows(uint64_t first, uint64_t count, Bytes out) const {
    const uint64_t last = first + count - 1;
    const uint64_t per_code_row = is_awq() ? in_a_word_ : 1;
    const RowWindow codes(codes_, code_row_bytes_, first / per_code_row, last / per_code_row);
    const RowWindow scales(scales_, groups_ * bits_of(scales_.dtype()) / 8, scale_row_of(first),
                           scale_row_of(last));
    std::optional<RowWindow> zeros;
    if (zeros_) {
      zeros.emplace(*zeros_, 4 * groups_, zero_row_of(first), zero_row_of(last));
    }
    const std::vector<int64_t> order = scattered_groups();
    std::vector<float> steps(groups_);
    std::vector<float> offsets(zeros ? groups_ : 0);
    std::vector<float> values(columns_);
    std::vector<std::byte> loose(2 * code_row_bytes_);
    for (uint64_t row = first; row <= last; ++row) {
      read_steps(scales.row(scale_row_of(row)), steps);
      if (zeros) {
        read_zeros(zeros->row(zero_row_of(row)), row, loose, offsets);
      }
      const ConstBytes own = unpacked(codes.row(row / per_code_row), row, loose);
      if (order.empty()) {
        kernels::decode_codes(stored_.format, own, stored_.group_columns, steps, offsets, values);
      } else {
        kernels::decode_codes(stored_.format, own, columns_, kUnitStep, {}, values);
        for (uint64_t column = 0; column < columns_; ++column) {
          values[column] =
              (values[column] - (zeros ? offsets[order[column]] : 0)) * steps[order[column]];
        }
      }
      kernels::narrow_floats(values, float_format(stored_.dtype).value_or(kernels::FloatFormat()),
                             out.subspan((row - first) * row_bytes(), row_bytes()));
    }
  }

  uint64_t groups() const { return groups_; }
  bool has_zeros() const { return zeros_.has_value(); }
  bool has_scattered_groups() const { return !scattered_groups().empty(); }

  /// Each group's step, or else its zero point, in float32.
  void make_grid(bool wants_zeros, uint64_t first, uint64_t count, Bytes out) const {
    const uint64_t last = first + count - 1;
    const RowWindow window =
        wants_zeros && zeros_
            ? RowWindow(*zeros_, 4 * groups_, zero_row_of(first), zero_row_of(last))
            : RowWindow(scales_, groups_ * bits_of(scales_.dtype()) / 8, scale_row_of(first),
                        scale_row_of(last));
    std::vector<float> values(groups_);
    std::vector<std::byte> loose(groups_);
    for (uint64_t row = first; row <= last; ++row) {
      if (wants_zeros) {
        read_zeros(window.row(zero_row_of(row)), row, loose, values);
      } else {
        read_steps(window.row(scale_row_of(row)), values);
      }
      std::ranges::copy(std::as_bytes(std::span(values)), &out[(row - first) * 4 * groups_]);
    }
  }

 private:
  bool is_awq() const { return stored_.packing == Packing::Awq; }
  bool are_zeros_packed() const { return zeros_ && zeros_->dtype() == DType::Int32; }

  Tensor turned(const Tensor& part) const {
    return stored_.packing == Packing::AlongRows ? part : transpose_tensor(part, Shape{1, 0});
  }

  void require_size(const std::string& name, const Tensor& part, uint64_t elements) const {
    if (part.element_count() != elements) {
      throw Error(ErrorCode::InvalidInput,
                  fmt::format("has {} elements, where a weight of {} needs {}",
                              part.element_count(), format_shape(stored_.shape), elements),
                  {}, describe("tensor", name));
    }
  }

  uint64_t scale_row_of(uint64_t row) const {
    return row / stored_.rows() * scale_rows_ + row % stored_.rows() / stored_.group_rows;
  }

  uint64_t zero_row_of(uint64_t row) const {
    return are_zeros_packed() ? row / in_a_word_ : scale_row_of(row);
  }

  unsigned shift_of(uint64_t row) const {
    return bits_ * (is_awq() ? kPlaceInAwqWord.at(row % in_a_word_)
                             : static_cast<unsigned>(row % in_a_word_));
  }

  ConstBytes unpacked(ConstBytes codes, uint64_t row, Bytes loose) const {
    if (is_awq()) {
      kernels::extract_fields(codes, shift_of(row), bits_, loose.first(columns_));
    } else if (bits_ == 4) {
      kernels::unpack_elements(4, codes, loose);
    }
    return bits_ == 8 ? codes : loose;
  }

  void read_steps(ConstBytes scales, std::span<float> steps) const {
    if (const auto format = float_format(scales_.dtype())) {
      kernels::widen_floats(*format, scales, steps);
    } else if (scales_.dtype() == DType::Float8E4M3FN) {
      kernels::decode_codes(CodeFormat::Float8, scales, groups_, kUnitStep, {}, steps);
    } else {
      std::ranges::transform(scales, steps.begin(), [](std::byte exponent) {
        return exponent == std::byte()
                   ? 0x1p-127F
                   : std::bit_cast<float>(static_cast<uint32_t>(exponent) << 23);
      });
    }
    if (inverse_scale_ != 1) {
      std::ranges::for_each(steps, [divisor = inverse_scale_](float& step) { step /= divisor; });
    }
  }

  void read_zeros(ConstBytes zeros, uint64_t row, Bytes loose, std::span<float> offsets) const {
    if (!are_zeros_packed()) {
      kernels::widen_floats(kernels::FloatFormat::Float32, zeros, offsets);
      return;
    }
    const Bytes fields = loose.first(groups_);
    kernels::extract_fields(zeros, shift_of(row), bits_, fields);
    for (std::byte& field : stored_.zeros_lack_one ? fields : Bytes()) {
      field = static_cast<std::byte>(static_cast<unsigned>(field) + (1U << (8 - bits_)));
    }
    kernels::decode_codes(stored_.format, fields, groups_, kUnitStep, {}, offsets);
  }

  /// Each column's group; empty if the groups are runs of neighbours.
  std::vector<int64_t> scattered_groups() const {
    std::vector<int64_t> order =
        group_of_column_ ? group_of_column_->leading_integers(columns_) : Shape();
    bool is_in_order = true;
    for (int64_t column = 0; column < std::ssize(order); ++column) {
      if (order[column] < 0 || std::cmp_greater_equal(order[column], groups_)) {
        throw Error(ErrorCode::InvalidInput,
                    fmt::format("names group {} of {}", order[column], groups_), {},
                    describe("tensor", stored_.groups));
      }
      is_in_order = is_in_order && order[column] == column / stored_.group_columns;
    }
    return is_in_order ? Shape() : order;
  }

  StoredMatrix stored_;
  unsigned bits_;
  uint64_t in_a_word_;
  uint64_t columns_;
  uint64_t all_rows_;
  uint64_t groups_;      ///< In a row.
  uint64_t scale_rows_;  ///< For one matrix of a stack.
  Tensor codes_;
  Tensor scales_;
  std::optional<Tensor> zeros_;
  std::optional<Tensor> group_of_column_;
  uint64_t code_row_bytes_ = 0;
  float inverse_scale_ = 1;
};

}  // namespace

Tensor decode_matrix(const StoredMatrix& stored, const TensorMap& parts) {
  if (count_elements(stored.shape) == 0 || stored.columns() > limits::kRowElements) {
    throw Error(ErrorCode::LimitExceeded,
                fmt::format("is {}, which is empty or has over {} columns",
                            format_shape(stored.shape), limits::kRowElements),
                {}, describe("tensor", stored.name));
  }
  const auto decoder = std::make_shared<const Decoder>(stored, parts);
  const Tensor dense(stored.dtype, stored.shape,
                     std::make_shared<RowSource>(decoder->rows(), decoder->row_bytes(),
                                                 std::bind_front(&Decoder::make_rows, decoder),
                                                 decoder->rows_at_once()));
  return stored.is_transposed ? transpose_tensor(dense, Shape{0, 2, 1}) : dense;
}

std::optional<StoredGrid> grid_of(StoredMatrix stored, const TensorMap& parts) {
  stored.dtype = DType::Float32;
  const Tensor values = decode_matrix(stored, parts);
  const auto decoder = std::make_shared<const Decoder>(stored, parts);
  const bool is_by_row = stored.group_columns >= stored.columns();
  if (stored.shape.size() != 2 || stored.format == CodeFormat::Float4 ||
      (stored.format == CodeFormat::Float8 && !is_by_row) || decoder->has_scattered_groups()) {
    return std::nullopt;
  }
  const auto by_group = [&](bool wants_zeros) {
    return Tensor(
        DType::Float32, {stored.rows(), static_cast<int64_t>(decoder->groups())},
        std::make_shared<RowSource>(decoder->rows(), 4 * decoder->groups(),
                                    std::bind_front(&Decoder::make_grid, decoder, wants_zeros)));
  };
  StoredGrid grid = {bits_of(stored.format), stored.format == CodeFormat::Float8,
                     is_by_row ? 0 : stored.group_columns, values, by_group(false)};
  if (decoder->has_zeros()) {
    const Statistics zeros = summarize_tensor(by_group(true));
    grid.zeros = zeros.min != 0 || zeros.max != 0 ? std::optional(by_group(true)) : std::nullopt;
  }
  return grid;
}

}  // namespace graftwork::quant
