#include "runtime/input_shapes.h"

#include <fmt/format.h>

#include <algorithm>

#include "internal/base/checked.h"
#include "internal/base/text.h"

namespace graftwork {
namespace {

constexpr size_t kLongestSum = 200;

bool is_derived(const Dimension& dimension) {
  return mentions(dimension.symbol, "+") || mentions(dimension.symbol, "total");
}

/// Dimensions without a name are taken to agree axis by axis.
std::string symbol_of(const Dimension& dimension, size_t axis) {
  return dimension.symbol.empty() ? fmt::format("axis {}", axis) : dimension.symbol;
}

}  // namespace

bool mentions(const std::string& name, std::string_view word) {
  return lower_case(name).find(word) != std::string::npos;
}

void ShapeChooser::fix(const Value& input, const Shape& shape) {
  if (!input.type.shape) {
    return;
  }
  const std::vector<Dimension>& declared = *input.type.shape;
  if (!input.type.admits(shape)) {
    throw Error(
        ErrorCode::InvalidInput,
        fmt::format("is {}, which {} does not fit", format_type(input.type), format_shape(shape)),
        {}, describe("input", input.name()));
  }
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (!declared[axis].is_fixed()) {
      sizes_.emplace(symbol_of(declared[axis], axis), shape[axis]);
      size_of(symbol_of(declared[axis], axis), axis, shape.size());
    }
  }
}

bool ShapeChooser::has_derived_size(const Value& input) {
  return input.type.shape && std::ranges::any_of(*input.type.shape, is_derived);
}

int64_t ShapeChooser::size_of(const std::string& symbol, size_t axis, size_t rank) {
  const size_t plus = symbol.size() < kLongestSum ? symbol.find('+') : std::string::npos;
  if (!sizes_.contains(symbol) && plus != std::string::npos) {
    return static_cast<int64_t>(
        checked_add(size_of(single_line(symbol.substr(0, plus)), axis, rank),
                    size_of(single_line(symbol.substr(plus + 1)), axis, rank)));
  }
  if (const std::optional<uint32_t> number = to_number<uint32_t>(symbol)) {
    return *number;
  }
  const auto settle = [&](int64_t size) { return sizes_.emplace(symbol, size).first->second; };
  if (is_derived({.symbol = symbol})) {
    return settle(past_ + (length_ != 0 ? length_ : free_.other));
  }
  if (mentions(symbol, "past")) {
    return past_ = settle(free_.past);
  }
  if (axis == 0) {
    return settle(free_.batch);
  }
  if (axis >= 2 && rank >= 4) {
    return settle(free_.spatial);
  }
  length_ = length_ != 0 ? length_ : settle(free_.other);
  return settle(free_.other);
}

Shape ShapeChooser::choose(const Value& input) {
  if (!input.type.shape) {
    throw Error(ErrorCode::InvalidInput, "has no declared rank; give it the option `input_shapes`",
                {}, describe("input", input.name()));
  }
  const std::vector<Dimension>& declared = *input.type.shape;
  Shape shape;
  for (const Dimension& dimension : declared) {
    const size_t axis = shape.size();
    shape.push_back(dimension.is_fixed()
                        ? dimension.size.value_or(0)
                        : size_of(symbol_of(dimension, axis), axis, declared.size()));
  }
  return shape;
}

}  // namespace graftwork
