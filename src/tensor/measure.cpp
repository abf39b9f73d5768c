#include "graftwork/tensor/measure.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstring>

#include "internal/base/checked.h"
#include "internal/base/parallel.h"
#include "internal/base/scratch.h"
#include "internal/tensor/cast.h"
#include "tensor/converter.h"
#include "tensor/derived_source.h"
#include "tensor/piece.h"

namespace graftwork {
namespace {

constexpr uint64_t kChunkElements = uint64_t{1} << 16;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// The tensor as a list of real numbers. Where it has none, of its bytes.
Tensor as_numbers(const Tensor& tensor) {
  if (can_cast(tensor.dtype(), DType::Float64)) {
    return tensor;
  }
  DType dtype = DType::UInt8;
  if (kind_of(tensor.dtype()) == DTypeKind::Complex) {
    dtype = tensor.dtype() == DType::Complex64 ? DType::Float32 : DType::Float64;
  }
  const auto count = static_cast<int64_t>(tensor.byte_size() * 8 / bits_of(dtype));
  return {dtype, {count}, tensor.source()};
}

uint64_t chunk_count(const Tensor& tensor) {
  return divide_up(tensor.element_count(), kChunkElements);
}

/// One of a tensor's chunks, read into the thread's buffers.
class Chunk {
 public:
  Chunk(const Tensor& tensor, uint64_t index)
      : dtype_(tensor.dtype()),
        count_(std::min(kChunkElements, tensor.element_count() - index * kChunkElements)),
        stored_(divide_up(count_ * bits_of(dtype_), 8)),
        decoded_(count_ * sizeof(double)) {
    tensor.source()->read(index * kChunkElements * bits_of(dtype_) / 8, stored_.bytes());
  }

  ConstBytes bytes() const { return stored_.bytes(); }

  template <typename Number>
  std::span<Number> decode() const {
    const DType wide = sizeof(Number) == 4 ? DType::Float32 : DType::Float64;
    Converter(dtype_, wide).convert(count_, bytes(), decoded_.bytes());
    return {reinterpret_cast<Number*>(decoded_.bytes().data()), count_};
  }

 private:
  DType dtype_;
  size_t count_;
  Scratch stored_;
  Scratch decoded_;
};

/// Calls `use(chunk, index)` for each chunk, on all threads.
template <typename Use>
void visit_chunks(const Tensor& tensor, const Execution& execution, const Use& use) {
  const uint64_t length =
      std::max(Piece::length_for(tensor, kChunkElements, execution), kChunkElements);
  parallel_for(divide_up(tensor.element_count(), length), execution, [&](uint64_t number) {
    const Piece piece(tensor, length, number);
    for (uint64_t index = 0; index < chunk_count(piece.tensor()); ++index) {
      use(Chunk(piece.tensor(), index), number * length / kChunkElements + index);
    }
  });
}

double distance(double expected, double actual) {
  if (expected == actual || (std::isnan(expected) && std::isnan(actual))) {
    return 0;
  }
  const double gap = std::abs(expected - actual);
  return std::isnan(gap) ? kInfinity : gap;
}

/// The means are left as sums.
Difference compare_chunks(const Tensor& expected, const Tensor& actual, uint64_t index,
                          Tolerance tolerance) {
  const Chunk left(expected, index);
  const Chunk right(actual, index);
  const auto same_bytes = [&](size_t offset, size_t size) {
    return std::memcmp(&left.bytes()[offset], &right.bytes()[offset], size) == 0;
  };
  const bool same_type = expected.dtype() == actual.dtype();
  Difference sum;
  if (same_type && same_bytes(0, left.bytes().size())) {
    return sum;
  }
  sum.has_other_bits = true;
  const bool doubles_round =
      same_type && is_integer(actual.dtype()) && bits_of(actual.dtype()) == 64;
  const std::span<const double> wanted = left.decode<double>();
  const std::span<const double> got = right.decode<double>();
  for (size_t at = 0; at < wanted.size(); ++at) {
    double gap = distance(wanted[at], got[at]);
    if (doubles_round && gap == 0 && !same_bytes(8 * at, 8)) {
      gap = 1;
    }
    if (gap == 0) {
      continue;
    }
    const double relative = gap == kInfinity ? gap : gap / std::abs(wanted[at]);
    sum.differing += gap > tolerance.absolute && relative > tolerance.relative ? 1 : 0;
    sum.max_absolute = std::max(sum.max_absolute, gap);
    sum.max_relative = std::max(sum.max_relative, wanted[at] == 0 ? 0 : relative);
    sum.mean_absolute += gap;
    sum.mean_square += gap * gap;
  }
  return sum;
}

/// A piece of each is held at once, so each gets half the room.
uint64_t shared_piece_length(const Tensor& left, const Tensor& right, const Execution& execution) {
  const uint64_t one = Piece::length_for(left, 2 * kChunkElements, execution) / 2;
  const uint64_t other = Piece::length_for(right, 2 * kChunkElements, execution) / 2;
  return one != 0 && other != 0 ? std::min(one, other) : std::max({one, other, kChunkElements});
}

Difference compare_strings(const Tensor& expected, const Tensor& actual) {
  const std::vector<std::string> wanted = expected.leading_strings(SIZE_MAX);
  const std::vector<std::string> got = actual.leading_strings(SIZE_MAX);
  Difference result = {.compared = wanted.size()};
  for (size_t index = 0; index < wanted.size(); ++index) {
    result.differing += wanted[index] != got[index] ? 1 : 0;
  }
  return result;
}

}  // namespace

Difference compare_tensors(const Tensor& expected, const Tensor& actual, Tolerance tolerance,
                           const Execution& execution) {
  const bool are_numbers =
      can_cast(expected.dtype(), DType::Float64) && can_cast(actual.dtype(), DType::Float64);
  if (expected.shape() != actual.shape() || (!are_numbers && expected.dtype() != actual.dtype())) {
    throw Error(ErrorCode::InvalidArgument, "tensors of different kinds cannot be compared");
  }
  if (expected.dtype() == DType::String) {
    return compare_strings(expected, actual);
  }
  const Tensor left = as_numbers(expected);
  const Tensor right = as_numbers(actual);
  if (left.element_count() != right.element_count()) {
    return {.compared = left.element_count(), .differing = left.element_count()};
  }
  if (kind_of(left.dtype()) != DTypeKind::Float) {
    tolerance.relative = 0;
  }
  std::vector<Difference> parts(chunk_count(left));
  const uint64_t length = shared_piece_length(left, right, execution);
  parallel_for(divide_up(left.element_count(), length), execution, [&](uint64_t number) {
    const Piece wanted(left, length, number);
    const Piece got(right, length, number);
    for (uint64_t index = 0; index < chunk_count(wanted.tensor()); ++index) {
      parts[number * length / kChunkElements + index] =
          compare_chunks(wanted.tensor(), got.tensor(), index, tolerance);
    }
  });
  Difference total = {.compared = left.element_count()};
  for (const Difference& part : parts) {
    total.differing += part.differing;
    total.has_other_bits = total.has_other_bits || part.has_other_bits;
    total.max_absolute = std::max(total.max_absolute, part.max_absolute);
    total.max_relative = std::max(total.max_relative, part.max_relative);
    total.mean_square += part.mean_square / static_cast<double>(total.compared);
    total.mean_absolute += part.mean_absolute / static_cast<double>(total.compared);
  }
  return total;
}

Statistics summarize_tensor(const Tensor& tensor, const Execution& execution) {
  Statistics total;
  if (bits_of(tensor.dtype()) == 0 || kind_of(tensor.dtype()) == DTypeKind::Unknown) {
    return total;
  }
  const Tensor numbers = as_numbers(tensor);
  const double mask_from = std::min(largest_value(numbers.dtype()) / 2, 1e30);
  std::vector<Statistics> sums(chunk_count(numbers));
  visit_chunks(numbers, execution, [&](const Chunk& chunk, uint64_t index) {
    Statistics sum;
    for (const double value : chunk.decode<double>()) {
      if (!std::isfinite(value)) {
        ++(std::isnan(value) ? sum.nans : sum.infinities);
        continue;
      }
      ++sum.finite;
      sum.min = std::min(sum.min, value);
      sum.max = std::max(sum.max, value);
      sum.mean += value;
      sum.typical_magnitude += std::abs(value) < mask_from ? value * value : 0;
    }
    sums[index] = sum;
  });
  for (const Statistics& sum : sums) {
    total.finite += sum.finite;
    total.nans += sum.nans;
    total.infinities += sum.infinities;
    total.min = std::min(total.min, sum.min);
    total.max = std::max(total.max, sum.max);
    total.mean += sum.mean;
    total.typical_magnitude += sum.typical_magnitude;
  }
  const auto count = static_cast<double>(std::max<uint64_t>(total.finite, 1));
  total.mean /= count;
  total.typical_magnitude = std::sqrt(total.typical_magnitude / count);
  return total;
}

uint64_t count_beyond(const Tensor& tensor, float limit, const Execution& execution) {
  std::atomic<uint64_t> count = 0;
  const std::optional<Permutation> permutation = as_permutation(tensor);  // Any order will do.
  visit_chunks(permutation ? permutation->stored : tensor, execution,
               [&](const Chunk& chunk, uint64_t /*index*/) {
                 count += kernels::clamp_floats(chunk.decode<float>(), limit);
               });
  return count;
}

}  // namespace graftwork
