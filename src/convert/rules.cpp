#include "convert/rules.h"

#include <algorithm>

namespace graftwork::convert {

Rule same_as(const std::string& type) {
  return [type](const Call& call) { return op(type, call.inputs); };
}

Rule same_or(const std::string& type, Expr (*formula)(const Expr&)) {
  return [type, formula](const Call& call) {
    return call.builder.can_run(type, call[0].dtype()) ? op(type, {call[0]}) : formula(call[0]);
  };
}

std::span<const Family> families() {
  static const std::vector<Family> all = {
      arithmetic(),     comparisons(),       activations(),    reductions(),      shapes(),
      slicing(),        convolutions(),      normalizations(), matrix_products(), random_numbers(),
      lists(),          gathering(),         segments(),       sorting(),         diagonals(),
      resizing(),       quantization(),      images(),         colors(),          recurrent_cells(),
      linear_algebra(), special_functions(), bit_casts(),      signals(),         tables(),
      strings(),        ragged_tensors(),    warping(),
  };
  return all;
}

Exprs apply_rule_for(const std::string& type, const Exprs& inputs, const Attributes& attributes,
                     size_t output_count) {
  const Model scratch;
  std::vector<std::string> outputs;
  while (outputs.size() < output_count) {
    outputs.push_back(std::to_string(outputs.size()));
  }
  Node& node = scratch.graph->append({.type = type}, {}, outputs);
  std::ranges::for_each(attributes, [&](const Attribute& each) { node.add_attribute(each); });
  return (*find_rule(type))({node, inputs, builder_of(inputs.at(0))}).outputs;
}

const Rule* find_rule(std::string_view type) {
  for (const Family& family : families()) {
    if (const auto found = family.rules.find(type); found != family.rules.end()) {
      return &found->second;
    }
  }
  return nullptr;
}

}  // namespace graftwork::convert
