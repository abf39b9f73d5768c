#include "internal/tensor/cast.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>

#include "internal/base/checked.h"
#include "internal/base/scratch.h"
#include "internal/tensor/range_watch.h"
#include "tensor/converter.h"
#include "tensor/derived_source.h"

namespace graftwork {
namespace {

// This many elements of any type fill whole bytes.
constexpr uint64_t kGroup = 4;

constexpr uint64_t kLargestInputBits = uint64_t{16 * 8} << 20;

/// In elements, and in whole groups; 0 unless the tensor is scattered.
uint64_t scattered_row_length(const Tensor& tensor) {
  const uint64_t row_bytes = DerivedSource::scattered_row_bytes_of(*tensor.source());
  return std::lcm(row_bytes * 8 / bits_of(tensor.dtype()), kGroup);
}

/// A tensor each of whose elements is made from the same element of another.
class ElementwiseSource : public DerivedSource {
 public:
  ElementwiseSource(Tensor input, DType dtype)
      : DerivedSource(dense_byte_size(dtype, input.shape()), lazy_depth(input) + 1,
                      scattered_row_length(input) * bits_of(dtype) / 8),
        input_(std::move(input)),
        bits_(bits_of(dtype)),
        largest_piece_(kLargestInputBits / bits_of(input_.dtype())) {
    const uint64_t row_length = scattered_row_length(input_);
    largest_piece_ -=
        row_length != 0 && row_length < largest_piece_ ? largest_piece_ % row_length : 0;
  }

 protected:
  const Tensor& input() const { return input_; }

 private:
  virtual void compute(uint64_t first, size_t count, ConstBytes from, Bytes to) const = 0;

  void read_range(uint64_t offset, Bytes out) const override {
    const uint64_t input_bits = bits_of(input_.dtype());
    const uint64_t end = std::min(round_up(divide_up((offset + out.size()) * 8, bits_), kGroup),
                                  input_.element_count());
    for (uint64_t first = offset * 8 / bits_ / kGroup * kGroup; first < end;) {
      const uint64_t count = std::min(end - first, largest_piece_);
      const Scratch input(divide_up(count * input_bits, 8));
      input_.source()->read(first * input_bits / 8, input.bytes());
      compute_overlap(first, count, input.bytes(), offset, out);
      first += count;
    }
  }

  /// The groups at the two ends go apart, since the range may cut through them.
  void compute_overlap(uint64_t first, uint64_t count, ConstBytes input, uint64_t offset,
                       Bytes out) const {
    const uint64_t last_group = (count - 1) / kGroup * kGroup;
    uint64_t begin = 0;
    for (const uint64_t end : {std::min(kGroup, last_group), last_group, count}) {
      const ConstBytes from = input.subspan(begin * bits_of(input_.dtype()) / 8);
      fill_overlap((first + begin) * bits_ / 8, divide_up((end - begin) * bits_, 8), out, offset,
                   [&](Bytes to) { compute(first + begin, end - begin, from, to); });
      begin = end;
    }
  }

  Tensor input_;
  uint64_t bits_;
  uint64_t largest_piece_;  ///< In elements.
};

class CastSource final : public ElementwiseSource {
 public:
  CastSource(const Tensor& input, DType dtype, Overflow overflow, std::shared_ptr<RangeWatch> watch)
      : ElementwiseSource(input, dtype),
        dtype_(dtype),
        overflow_(overflow),
        converter_(input.dtype(), dtype, overflow),
        watch_(std::move(watch)) {}

  /// The view goes below the cast, where it may meet another.
  SourcePtr merged_with(const StridedView& view, unsigned bits, TensorStore* store) const override {
    if (bits != bits_of(dtype_) || lazy_depth(input()) == 0) {
      return nullptr;
    }
    return cast_tensor(view_tensor(input(), view, store), dtype_, overflow_).source();
  }

 private:
  void compute(uint64_t first, size_t count, ConstBytes from, Bytes to) const override {
    if (watch_ && count != 0) {
      watch_->note(first, count, from);
    }
    converter_.convert(count, from, to);
  }

  DType dtype_;
  Overflow overflow_;
  Converter converter_;
  std::shared_ptr<RangeWatch> watch_;
};

class ScaledSource final : public ElementwiseSource {
 public:
  ScaledSource(const Tensor& input, std::vector<double> factors, uint64_t run_length)
      : ElementwiseSource(input, input.dtype()),
        format_(float_format(input.dtype())),
        factors_(std::move(factors)),
        run_length_(run_length) {
    for (const double factor : factors_) {
      single_factors_.push_back(static_cast<float>(factor));
    }
  }

 private:
  void multiply(uint64_t first, std::span<float> values) const {
    while (!values.empty()) {
      const size_t index = first / run_length_ % factors_.size();
      const bool one_each = run_length_ == 1 && factors_.size() > 1;
      const uint64_t left = one_each ? factors_.size() - index : run_length_ - first % run_length_;
      const size_t count = std::min<uint64_t>(left, values.size());
      kernels::multiply_floats(values.first(count),
                               std::span(single_factors_).subspan(index, one_each ? count : 1));
      first += count;
      values = values.subspan(count);
    }
  }

  void compute_doubles(uint64_t first, size_t count, ConstBytes from, Bytes to) const {
    for (size_t index = 0; index < count; ++index) {
      double value = 0;
      std::memcpy(&value, &from[index * sizeof(value)], sizeof(value));
      value *= factors_[(first + index) / run_length_ % factors_.size()];
      std::memcpy(&to[index * sizeof(value)], &value, sizeof(value));
    }
  }

  void compute(uint64_t first, size_t count, ConstBytes from, Bytes to) const override {
    if (!format_) {
      compute_doubles(first, count, from, to);
      return;
    }
    const size_t width = format_ == kernels::FloatFormat::Float32 ? 4 : 2;
    std::array<float, kFloatBlock> buffer;
    for (size_t done = 0; done < count; done += kFloatBlock) {
      const std::span block(buffer.data(), std::min(kFloatBlock, count - done));
      kernels::widen_floats(*format_, from.subspan(done * width), block);
      multiply(first + done, block);
      kernels::narrow_floats(block, *format_, to.subspan(done * width));
    }
  }

  std::optional<kernels::FloatFormat> format_;
  std::vector<double> factors_;
  std::vector<float> single_factors_;
  uint64_t run_length_;
};

Tensor make_cast(const Tensor& tensor, DType dtype, Overflow overflow,
                 const std::shared_ptr<RangeWatch>& watch) {
  if (dtype == tensor.dtype()) {
    return tensor;
  }
  if (!can_cast(tensor.dtype(), dtype)) {
    throw Error(ErrorCode::Unsupported,
                fmt::format("{} cannot be cast to {}", name_of(tensor.dtype()), name_of(dtype)));
  }
  if (tensor.is_absent()) {
    return {dtype, tensor.shape(), nullptr};
  }
  // Narrowing first leaves fewer bytes to rearrange, and needs no large buffer of its own.
  const bool narrows = bits_of(dtype) >= 8 && bits_of(dtype) < bits_of(tensor.dtype());
  if (const auto permutation = narrows ? as_permutation(tensor) : std::nullopt) {
    const Tensor narrow = make_cast(permutation->stored, dtype, overflow, watch);
    return reshape_tensor(view_tensor(narrow, permutation->view), tensor.shape());
  }
  return {dtype, tensor.shape(), std::make_shared<CastSource>(tensor, dtype, overflow, watch)};
}

}  // namespace

bool can_cast(DType from, DType to) {
  return is_real(from) && is_real(to) && to != DType::Float8E8M0;
}

Tensor cast_tensor(const Tensor& tensor, DType dtype, Overflow overflow) {
  return make_cast(tensor, dtype, overflow, nullptr);
}

Tensor cast_watched(const Tensor& tensor, DType dtype, const std::shared_ptr<RangeWatch>& watch) {
  return make_cast(tensor, dtype, Overflow::ToInfinity, watch);
}

Tensor scale_tensor(const Tensor& tensor, std::vector<double> factors, uint64_t run_length) {
  const bool is_wide_float = float_format(tensor.dtype()) || tensor.dtype() == DType::Float64;
  if (!is_wide_float || factors.empty() || run_length == 0) {
    throw Error(ErrorCode::InvalidArgument, "scaling needs floats of 16 bits or more, and factors");
  }
  return tensor.with_source(std::make_shared<ScaledSource>(tensor, std::move(factors), run_length));
}

}  // namespace graftwork
