#include <algorithm>

#include "graftwork/freeze/freeze.h"
#include "graftwork/graph/names.h"
#include "internal/formats/tensorflow/nodes.h"
#include "internal/surgery/literals.h"

namespace graftwork {

void add_placeholders(Model& model, const TensorMap& values) {
  GraphCut cut;
  for (const Value* const input : model.graph->inputs()) {
    cut.inputs.push_back({input->name()});
  }
  for (const auto& [name, literal] : values) {
    if (const Value* const value = find_value(model, name);
        value == nullptr || !value->is_input()) {
      cut.inputs.push_back({name});
    }
  }
  if (cut.inputs.size() != model.graph->inputs().size()) {
    cut_graph(model, cut);
  }
}

TensorMap make_placeholders_constant(Model& model, const TensorMap& values) {
  add_placeholders(model, values);
  TensorMap constants;
  try {
    for (const auto& [name, literal] : values) {
      const Value& input = require_value(model, name);
      if (!input.is_input()) {
        throw Error(ErrorCode::Unsupported,
                    "is one of several results of its node, so it cannot be constant", {},
                    describe("tensor", name));
      }
      if (!constants.emplace(input.name(), literal_for_input(literal, input)).second) {
        throw Error(ErrorCode::InvalidArgument, "is given two values", {}, describe("input", name));
      }
    }
  } catch (const Error& error) {
    throw error.located(model.origin.path());
  }
  for (const auto& [name, tensor] : constants) {
    Value& input = require_value(model, name);
    Node& placeholder = *tf::source_of(input);
    const tf::Type type = tf::base_of(tf::type_of(input));
    model.graph->unmark_input(input);
    input.type = {};
    placeholder.set_output(0, &input);
    tf::replace_node(placeholder, "Const", {}, tf::constant_attributes(tensor, type));
  }
  return constants;
}

}  // namespace graftwork
