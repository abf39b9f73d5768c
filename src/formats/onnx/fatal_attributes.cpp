#include "formats/onnx/fatal_attributes.h"

#include <algorithm>

namespace graftwork::onnx_io {
namespace {

constexpr int64_t kMostAxes = 64;

bool is_fatal(const Node& node, const Attribute& attribute, const ValueType& input) {
  const std::string& name = attribute.name;
  const auto lies_outside = [&](int64_t least, int64_t most) {
    return std::ranges::any_of(attribute.all<int64_t>(),
                               [&](int64_t value) { return value < least || value > most; });
  };
  if (name == "strides" || name == "dilations" || name == "blocksize" || name == "num_groups") {
    return lies_outside(1, INT32_MAX);
  }
  if (name == "q_num_heads" || name == "kv_num_heads") {  // Inputs of four axes need neither.
    return lies_outside(input.shape && input.shape->size() == 3 ? 1 : 0, INT32_MAX);
  }
  if (name == "batch_dims" || name == "axis") {
    return lies_outside(name == "axis" ? -kMostAxes : 0, kMostAxes);
  }
  if (name == "output_padding") {
    return input.shape && attribute.all<int64_t>().size() + 2 > input.shape->size();
  }
  return node.is("RNN") && name.starts_with("activation_") && attribute.all<float>().empty();
}

}  // namespace

void refuse_fatal_attributes(const Node& node, const ValueType& input) {
  if (!is_default_domain(node.op.domain)) {
    return;
  }
  for (const Attribute& attribute : node.attributes()) {
    if (attribute.reference.empty() && is_fatal(node, attribute, input)) {
      throw Error(ErrorCode::InvalidInput, "has an impossible value for " + attribute.name, {},
                  describe(node));
    }
  }
}

}  // namespace graftwork::onnx_io
