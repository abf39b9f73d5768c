#include "graftwork/tensor/tensor.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "internal/base/checked.h"
#include "internal/base/limits.h"
#include "internal/base/scratch.h"
#include "internal/base/text.h"
#include "internal/tensor/codes.h"

namespace graftwork {
namespace {

Error too_large(const Shape& shape) {
  return {ErrorCode::LimitExceeded,
          fmt::format("shape {} is over the limit of {} for one tensor", format_shape(shape),
                      format_bytes(limits::kTensorBytes))};
}

void check_count(const Shape& shape, size_t given) {
  if (count_elements(shape) != given) {
    throw Error(ErrorCode::InvalidArgument,
                fmt::format("{} values do not fill shape {}", given, format_shape(shape)));
  }
}

}  // namespace

std::string format_shape(const Shape& shape) { return fmt::format("[{}]", fmt::join(shape, ", ")); }

uint64_t count_elements(const Shape& shape) {
  if (shape.size() > limits::kRank) {
    throw Error(ErrorCode::LimitExceeded,
                fmt::format("rank {} is over the limit of {}", shape.size(), limits::kRank));
  }
  // Empty dimensions are passed over, so that no product of the others can overflow either.
  uint64_t product = 1;
  bool empty = false;
  for (const int64_t dimension : shape) {
    if (dimension < 0) {
      throw Error(ErrorCode::InvalidInput,
                  fmt::format("shape {} has a negative dimension", format_shape(shape)));
    }
    empty = empty || dimension == 0;
    const auto factor = static_cast<uint64_t>(std::max<int64_t>(dimension, 1));
    if (factor > limits::kTensorBytes / product) {
      throw too_large(shape);
    }
    product *= factor;
  }
  return empty ? 0 : product;
}

uint64_t dense_byte_size(DType dtype, const Shape& shape) {
  const uint64_t size = divide_up(count_elements(shape) * bits_of(dtype), 8);
  if (size > limits::kTensorBytes) {
    throw too_large(shape);
  }
  return size;
}

Tensor::Tensor(DType dtype, Shape shape, SourcePtr source)
    : dtype_(dtype),
      shape_(std::move(shape)),
      element_count_(count_elements(shape_)),
      source_(std::move(source)) {
  const uint64_t expected = dense_byte_size(dtype_, shape_);
  if (source_ && bits_of(dtype_) != 0 && source_->size() != expected) {
    throw Error(ErrorCode::InvalidInput,
                fmt::format("holds {} bytes, but {} {} takes {}", source_->size(), name_of(dtype_),
                            format_shape(shape_), expected));
  }
}

Tensor Tensor::from_numbers(DType dtype, Shape shape, std::span<const double> numbers) {
  check_count(shape, numbers.size());
  const unsigned bits = bits_of(dtype);
  std::string bytes(dense_byte_size(dtype, shape), '\0');
  for (size_t index = 0; index < numbers.size(); ++index) {
    store_code(encode_element(dtype, numbers[index]), writable_bytes_of(bytes), index, bits);
  }
  return {dtype, std::move(shape), memory_source(std::move(bytes))};
}

Tensor Tensor::from_integers(std::span<const int64_t> integers) {
  std::string bytes(integers.size_bytes(), '\0');
  copy_overlap(std::as_bytes(integers), 0, writable_bytes_of(bytes), 0);
  return {DType::Int64, {std::ssize(integers)}, memory_source(std::move(bytes))};
}

Tensor Tensor::from_strings(Shape shape, std::span<const std::string> strings) {
  check_count(shape, strings.size());
  std::string bytes;
  for (const std::string& text : strings) {
    const auto length = static_cast<uint32_t>(text.size());
    bytes.append(reinterpret_cast<const char*>(&length), sizeof(length));
    bytes += text;
  }
  return {DType::String, std::move(shape), memory_source(std::move(bytes))};
}

uint64_t Tensor::byte_size() const {
  return source_ ? source_->size() : dense_byte_size(dtype_, shape_);
}

const SourcePtr& Tensor::source() const {
  if (!source_) {
    throw Error(ErrorCode::Unsupported,
                "the tensor has been stripped; reconstruct the model first");
  }
  return source_;
}

Tensor Tensor::with_source(SourcePtr source) const { return {dtype_, shape_, std::move(source)}; }

std::vector<uint64_t> Tensor::leading_codes(size_t limit) const {
  const unsigned bits = bits_of(dtype_);
  if (bits == 0 || kind_of(dtype_) == DTypeKind::Complex) {
    throw Error(ErrorCode::Unsupported, name_of(dtype_) + " elements are not real numbers");
  }
  std::vector<uint64_t> codes(std::min<uint64_t>(limit, element_count_));
  const std::string bytes = source()->read_string(0, divide_up(codes.size() * bits, 8));
  for (size_t index = 0; index < codes.size(); ++index) {
    codes[index] = load_code(bytes_of(bytes), index, bits);
  }
  return codes;
}

std::vector<double> Tensor::leading_numbers(size_t limit) const {
  std::vector<double> numbers;
  for (const uint64_t code : leading_codes(limit)) {
    numbers.push_back(decode_element(dtype_, code));
  }
  return numbers;
}

std::vector<int64_t> Tensor::leading_integers(size_t limit) const {
  if (dtype_ != DType::Int32 && dtype_ != DType::Int64) {
    throw Error(ErrorCode::Unsupported, "expected int32 or int64, not " + name_of(dtype_));
  }
  std::vector<int64_t> integers;
  for (const uint64_t code : leading_codes(limit)) {
    integers.push_back(dtype_ == DType::Int32 ? static_cast<int32_t>(code)
                                              : static_cast<int64_t>(code));
  }
  return integers;
}

std::vector<std::string> Tensor::leading_strings(size_t limit) const {
  if (dtype_ != DType::String) {
    throw Error(ErrorCode::Unsupported, "expected strings, not " + name_of(dtype_));
  }
  std::vector<std::string> strings;
  uint64_t offset = 0;
  while (strings.size() < std::min<uint64_t>(limit, element_count_)) {
    uint32_t length = 0;
    source()->read(offset, std::as_writable_bytes(std::span(&length, 1)));
    strings.push_back(source()->read_string(offset + sizeof(length), length));
    offset += sizeof(length) + length;
  }
  return strings;
}

}  // namespace graftwork
