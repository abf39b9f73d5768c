#include "rewrite/builder/node_checks.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

namespace graftwork::rewrite {

std::string find_mixed_types(const Node& node, const Schema& schema, const Inference& facts) {
  std::map<std::string_view, const Value*> firsts;
  for (size_t slot = 0; slot < node.inputs().size(); ++slot) {
    const Value* const input = node.input(slot);
    const DType dtype = facts.fact(input).type.dtype;
    const std::string_view variable = schema.type_variable(Schema::Side::Input, slot);
    if (dtype == DType::Undefined || variable.empty() || !subgraphs_of(node).empty()) {
      continue;
    }
    const Value* const first = firsts.emplace(variable, input).first->second;
    if (const DType expected = facts.fact(first).type.dtype; dtype != expected) {
      return fmt::format("mixes {} '{}' with {} '{}'; cast one of them", name_of(expected),
                         first->name(), name_of(dtype), input->name());
    }
  }
  return {};
}

std::string find_shape_fault(const Node& node, const Inference& facts) {
  using Dimensions = std::vector<Dimension>;
  const Dimensions input = facts.fact(node.input(0)).type.shape.value_or(Dimensions());
  const Shape operand = facts.fact(node.input(1)).type.fixed_shape().value_or(Shape());
  if (node.is("Concat") && std::ranges::count(node.inputs(), nullptr) != 0) {
    return "an input is empty";
  }
  if (node.is("Transpose") && !input.empty() &&
      node.attribute_or("perm", Shape(input.size())).size() != input.size()) {
    return "its perm does not name each axis";
  }
  if (node.is("LayerNormalization") && !input.empty() && !operand.empty() && operand.back() != 1 &&
      input.back().size.value_or(operand.back()) != operand.back()) {
    return "its scale does not fit its input";
  }
  if (!node.is("Conv") || input.size() < 2 || operand.size() < 2) {
    return {};
  }
  const int64_t channels = operand[1] * node.attribute_or<int64_t>("group", 1);
  if (input[1].size.value_or(channels) != channels) {
    return "its weight is for another number of channels";
  }
  const Dimensions result = facts.fact(node.output(0)).type.shape.value_or(Dimensions());
  for (size_t axis = 2;
       axis < std::min(input.size(), result.size()) && node.attribute("auto_pad") == nullptr;
       ++axis) {
    if (input[axis].is_fixed() && result[axis].size.value_or(0) == 0) {
      return "its kernel is larger than its padded input";
    }
  }
  return {};
}

}  // namespace graftwork::rewrite
