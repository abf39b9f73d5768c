#include "graftwork/surgery/insert.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "graftwork/formats/onnx/check.h"
#include "graftwork/graph/edit.h"
#include "internal/analysis/evaluation.h"
#include "internal/formats/onnx/schema.h"
#include "surgery/interface.h"
#include "surgery/operand_types.h"

namespace graftwork {
namespace {

using namespace surgery;

// Scripts written for Polygraphy look for this name.
constexpr const char* kSplicedSuffix = "_polygraphy_surgeon_insert_output";

/// Any other unknown operator is taken for a plugin.
void refuse_misnamed_operator(const Node& node, const std::optional<Schema>& schema) {
  Operator capitalized = node.op;
  capitalized.type.front() =
      static_cast<char>(std::toupper(static_cast<unsigned char>(node.op.type.front())));
  if ((schema && !schema->is_deprecated()) || names_a_plugin(node) ||
      !is_standard_operator(capitalized)) {
    return;
  }
  const std::string cause =
      capitalized == node.op ? "is not in the model's opset" : "is spelled " + capitalized.type;
  throw Error(ErrorCode::InvalidInput, cause + "; give a plugin of that name the option `domain`",
              {}, describe("operator", node.op.type));
}

Node& add_bare_node(Model& model, const InsertOptions& options) {
  if (options.op.type.empty() || options.outputs.empty()) {
    throw Error(ErrorCode::InvalidArgument, "a node needs an operator and an output");
  }
  import_domain(model, options.op.domain);
  Node& node = model.graph->add_node(options.op, options.name);
  const std::optional<Schema> schema = Schema::find(options.op, model.opsets);
  for (Attribute attribute : options.attributes) {
    if (const auto kind = schema ? schema->attribute_kind(attribute.name) : std::nullopt) {
      attribute.value = in_kind(attribute, *kind);
    }
    node.set_attribute(std::move(attribute));
  }
  refuse_misnamed_operator(node, schema);
  return node;
}

/// Gives the users of `old` a new value, and returns it.
Value& take_over(Value& old, bool is_spliced, NameSupply& names) {
  Graph& graph = old.graph();
  const std::string name = old.name();
  const bool takes_name = !is_spliced || is_graph_output(old);
  if (takes_name && old.is_input()) {
    throw Error(ErrorCode::InvalidInput, "is an input of the model, so no node can produce it", {},
                describe("tensor", name));
  }
  const std::string other_name = names.fresh(name + (is_spliced ? kSplicedSuffix : "_replaced"));
  if (takes_name) {
    graph.rename(old, other_name);
  }
  Value& result = graph.add_value(takes_name ? name : other_name);
  result.type = old.type;
  old.replace_uses_with(result);
  return result;
}

Value* value_for(const NodeInput& operand, const Node& node, Model& model, NameSupply& names) {
  if (const auto* const name = std::get_if<std::string>(&operand)) {
    return name->empty() ? nullptr : &require_value(model, *name);
  }
  const std::string stem = node.name().empty() ? node.op.type : node.name();
  return &model.graph->add_initializer(names.fresh(stem + "_constant"),
                                       {.tensor = std::get<Tensor>(operand)});
}

void connect(Model& model, const InsertOptions& options, const std::vector<NodeInput>& operands,
             Node& node) {
  NameSupply names(model);
  std::vector<Value*> inputs;
  for (const NodeInput& operand : operands) {
    inputs.push_back(value_for(operand, node, model, names));
  }
  for (const std::string& name : options.outputs) {
    if (std::ranges::count(options.outputs, name) != 1) {
      throw Error(ErrorCode::InvalidArgument, "is named twice", {}, describe("tensor", name));
    }
    if (!node.outputs().empty() && model.graph->find_value(name) == nullptr) {
      node.set_output(node.outputs().size(), &model.graph->add_value(names.fresh(name)));
      continue;
    }
    Value& old = require_value(model, name);
    node.set_output(node.outputs().size(),
                    &take_over(old, std::ranges::count(inputs, &old) != 0, names));
  }
  for (Value* const input : inputs) {
    node.set_input(node.inputs().size(), input);
  }
}

}  // namespace

InsertReport insert_node(Model& model, const InsertOptions& options) {
  try {
    prepare_for_surgery(model);
    separate_initializers_from_inputs(model);
    TypeGuard guard(model);
    FunctionSweeper functions(model);
    const Node* const namesake = model.graph->find_node(options.name);
    const std::vector<NodeInput> operands = with_typed_constants(model, options);
    Node& node = add_bare_node(model, options);
    connect(model, options, operands, node);
    sort_nodes(model);
    InsertReport report = {.node = describe(node)};
    report.removed_nodes =
        remove_dead_nodes(*model.graph, [&](const Node& each) { return &each == &node; });
    if (namesake != nullptr && !namesake->is_erased()) {
      throw Error(ErrorCode::InvalidInput, "has that name already", {}, describe(*namesake));
    }
    // Nothing can be said of an unknown operator's results, so their declarations stand.
    if (Schema::find(node, model.opsets) || function_table(model).contains(node.op)) {
      guard.refresh();
    }
    functions.sweep();
    for (const Value* const output : node.outputs()) {
      report.outputs.push_back(output->name());
    }
    return report;
  } catch (const Error& error) {
    throw error.located(model.origin.path());
  }
}

}  // namespace graftwork
