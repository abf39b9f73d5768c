#include <absl/strings/str_replace.h>

#include <algorithm>

#include "graftwork/freeze/freeze.h"
#include "graftwork/graph/names.h"
#include "internal/formats/tensorflow/nodes.h"
#include "internal/surgery/literals.h"

namespace graftwork {
namespace {

/// Null if there is none. A cut at one of a node's several results, "a:1", makes the input "a_1:0".
Value* input_named(Model& model, const std::string& name) {
  for (const std::string& each : {name, absl::StrReplaceAll(name, {{":", "_"}}) + ":0"}) {
    if (Value* const value = find_value(model, each); value != nullptr && value->is_input()) {
      return value;
    }
  }
  return nullptr;
}

}  // namespace

void add_placeholders(Model& model, const TensorMap& values) {
  GraphCut cut;
  for (const Value* const input : model.graph->inputs()) {
    cut.inputs.push_back({input->name()});
  }
  for (const auto& [name, literal] : values) {
    if (input_named(model, name) == nullptr) {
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
      const Value* const cut = input_named(model, name);
      const Value& input = cut != nullptr ? *cut : require_value(model, name);
      if (!input.is_input()) {
        throw Error(ErrorCode::Unsupported, "cannot be made an input", {},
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
