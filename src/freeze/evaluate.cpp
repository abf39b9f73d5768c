#include "freeze/evaluate.h"

#include "internal/base/limits.h"
#include "internal/formats/tensorflow/nodes.h"

namespace graftwork::freezing {

std::vector<int64_t> integers_of(const Tensor& tensor) {
  if (tensor.element_count() > limits::kRank) {
    throw Error(ErrorCode::Unsupported, "the list is too long");
  }
  return tensor.leading_integers(limits::kRank);
}

size_t to_axis(int64_t axis, size_t rank) {
  const auto count = static_cast<int64_t>(rank);
  if (axis < -count || axis >= count) {
    throw Error(ErrorCode::InvalidArgument, "there is no such axis");
  }
  return axis < 0 ? axis + count : axis;
}

std::optional<Tensor> evaluate(const Node& node) {
  if (node.outputs().size() != 1 || node.inputs().empty()) {
    return std::nullopt;
  }
  Operands operands;
  for (const Value* const input : node.inputs()) {
    std::optional<Tensor> tensor = tf::constant_value(input);
    if (!tensor || !tensor->is_readable() || bits_of(tensor->dtype()) < 8) {
      return std::nullopt;
    }
    operands.push_back(std::move(*tensor));
  }
  try {
    std::optional<Tensor> result = rearrange(node, operands);
    if (!result) {
      result = calculate(node, operands);
    }
    // A quantized type shares its integers' dtype, but not their arithmetic.
    const bool fits = result && tf::from_dtype(result->dtype()) == tf::type_of(*node.output(0)) &&
                      tf::from_dtype(operands.front().dtype()) == tf::type_of(*node.input(0));
    return fits ? result : std::nullopt;
  } catch (const Error& error) {
    if (!error.file().empty()) {
      throw;  // A weight could not be read.
    }
    return std::nullopt;  // The node stays, and TensorFlow says what is wrong if it ever runs.
  }
}

}  // namespace graftwork::freezing
