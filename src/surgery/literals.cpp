#include "internal/surgery/literals.h"

#include <fmt/format.h>

#include <algorithm>

#include "graftwork/tensor/measure.h"
#include "internal/base/text.h"
#include "internal/tensor/cast.h"
#include "internal/tensor/view.h"

namespace graftwork {
namespace {

// Strings have no lazy views, so each copy takes memory.
constexpr uint64_t kMostRepeatedStrings = 1 << 20;

bool is_truth_value(const std::string& word) {
  return lower_case(word) == "true" || lower_case(word) == "false";
}

template <typename Number>
std::optional<Tensor> parse_words(const Tensor& words, DType dtype) {
  std::string bytes;
  for (const std::string& word : words.leading_strings(SIZE_MAX)) {
    const std::optional<Number> number =
        is_truth_value(word) ? Number(lower_case(word) == "true") : to_number<Number>(word);
    if (!number) {
      return std::nullopt;
    }
    bytes.append(reinterpret_cast<const char*>(&*number), sizeof(Number));
  }
  return Tensor(dtype, words.shape(), memory_source(std::move(bytes)));
}

/// A float64 would round the largest integers.
std::optional<Tensor> parse_exactly(const Tensor& words) {
  if (std::optional<Tensor> integers = parse_words<int64_t>(words, DType::Int64)) {
    return integers;
  }
  if (std::optional<Tensor> large = parse_words<uint64_t>(words, DType::UInt64)) {
    return large;
  }
  return parse_words<double>(words, DType::Float64);
}

auto count_zeros_of(const Tensor& tensor) {
  return std::ranges::count(tensor.leading_numbers(SIZE_MAX), 0.0);
}

Tensor repeat_literal(const Tensor& tensor, const Shape& shape) {
  if (tensor.dtype() != DType::String) {
    return broadcast_tensor(tensor, shape);
  }
  const uint64_t count = count_elements(shape);
  if (count > kMostRepeatedStrings) {
    throw Error(ErrorCode::LimitExceeded, "has too many strings for one to fill it");
  }
  return Tensor::from_strings(shape, std::vector(count, tensor.leading_strings(1).front()));
}

bool can_repeat_literal(const Tensor& tensor, const Shape& shape) {
  const Shape& own = tensor.shape();
  const auto fits = [](int64_t size, int64_t wanted) { return size == wanted || size == 1; };
  return own.size() <= shape.size() && std::equal(own.rbegin(), own.rend(), shape.rbegin(), fits) &&
         (tensor.dtype() != DType::String || tensor.element_count() == 1);
}

Tensor in_shape_of(const Tensor& tensor, const Value& input) {
  if (input.type.admits(tensor.shape())) {
    return tensor;
  }
  std::optional<Shape> shape = input.type.fixed_shape();
  if (!shape && input.initializer() != nullptr) {
    shape = input.initializer()->tensor.shape();
  }
  if (shape && can_repeat_literal(tensor, *shape)) {
    return repeat_literal(tensor, *shape);
  }
  throw Error(ErrorCode::InvalidInput,
              fmt::format("is {}, which a value of shape {} does not fit{}",
                          format_type(input.type), format_shape(tensor.shape()),
                          shape ? "" : "; give it in full, as a list or a .npy file"));
}

}  // namespace

std::optional<Tensor> literal_as(const Tensor& literal, DType dtype) {
  if (literal.dtype() == dtype) {
    return literal;
  }
  const bool is_words = literal.dtype() == DType::String;
  const std::optional<Tensor> numbers = is_words ? parse_exactly(literal) : literal;
  if (!numbers || !can_cast(numbers->dtype(), dtype)) {
    return std::nullopt;
  }
  const Tensor cast = cast_tensor(*numbers, dtype);
  const bool is_held = kind_of(dtype) != DTypeKind::Float
                           ? compare_tensors(*numbers, cast).differing == 0
                           : summarize_tensor(cast).finite == summarize_tensor(*numbers).finite &&
                                 (!is_words || count_zeros_of(cast) == count_zeros_of(*numbers));
  return is_held ? std::optional(cast) : std::nullopt;
}

Tensor require_literal_as(const Tensor& literal, DType dtype) {
  if (std::optional<Tensor> typed = literal_as(literal, dtype)) {
    return *typed;
  }
  std::string what = fmt::format("those {} values", name_of(literal.dtype()));
  if (literal.dtype() == DType::String) {
    const std::vector<std::string> words = literal.leading_strings(SIZE_MAX);
    const auto misfit = std::ranges::find_if(words, [&](const std::string& word) {
      return !literal_as(Tensor::from_strings({}, {&word, 1}), dtype);
    });
    what = misfit != words.end() ? fmt::format("'{}'", *misfit) : "those values";
  }
  throw Error(ErrorCode::InvalidInput,
              fmt::format("is {}, which cannot hold {}", name_of(dtype), what));
}

DType natural_type(const Tensor& literal) {
  if (literal.dtype() != DType::String) {
    return literal.dtype();
  }
  const std::optional<Tensor> numbers = parse_exactly(literal);
  if (!numbers) {
    return DType::String;
  }
  if (literal.element_count() != 0 &&
      std::ranges::all_of(literal.leading_strings(SIZE_MAX), is_truth_value)) {
    return DType::Bool;
  }
  return numbers->dtype() == DType::Float64 ? DType::Float32 : numbers->dtype();
}

Tensor literal_for_input(const Tensor& literal, const Value& input) {
  try {
    if (!input.type.other.empty() || input.type.dtype == DType::Undefined) {
      throw Error(ErrorCode::Unsupported,
                  fmt::format("is {}, and only a tensor can be constant", format_type(input.type)));
    }
    return in_shape_of(require_literal_as(literal, input.type.dtype), input);
  } catch (const Error& error) {
    throw error.located({}, describe("input", input.name()));
  }
}

}  // namespace graftwork
