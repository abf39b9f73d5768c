#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "formats/tensorflow/graph_def.h"
#include "formats/tensorflow/graph_fields.h"
#include "formats/tensorflow/messages.h"
#include "formats/tensorflow/operator_table.h"
#include "internal/base/limits.h"
#include "internal/formats/tensorflow/nodes.h"

namespace graftwork::tf {
namespace {

constexpr uint32_t kHighestGuessedPort = 10'000;

class GraphReader {
 public:
  /// Makes an operator known that the table lacks: a function, or a custom one.
  void define(const wire::Message& definition) {
    definitions_.emplace(definition.text(SignatureField::kName), read_definition(definition));
  }

  void read_nodes(const std::vector<wire::Message>& messages, Graph& graph) {
    std::vector<Node*> nodes;
    for (const wire::Message& message : messages) {
      nodes.push_back(&read_node(message, graph));
    }
    for (size_t index = 0; index < nodes.size(); ++index) {
      for (const std::string& reference : messages[index].texts(NodeField::kInputs)) {
        connect(*nodes[index], reference);
      }
    }
  }

  Function read_function(const wire::Message& message) {
    const wire::Message signature = message.child(FunctionField::kSignature);
    Function function = {
        .id = {.type = signature.text(SignatureField::kName)},
        .unmodelled = message.bytes_except(
            {FunctionField::kSignature, FunctionField::kNodes, FunctionField::kResults})};
    if (function.id.type.empty()) {
      throw Error(ErrorCode::InvalidInput, "has a function without a name");
    }
    Graph& body = *function.body;
    body.name = function.id.type;
    body.unmodelled = signature.bytes_except(
        {SignatureField::kName, SignatureField::kInputs, SignatureField::kOutputs});
    for (const wire::Message& input : signature.children(SignatureField::kInputs)) {
      body.add_input(input.text(ArgumentField::kName), type_of_argument(input));
    }
    read_nodes(message.children(FunctionField::kNodes), body);
    std::map<std::string, std::string> results;
    for (const wire::Message& entry : message.children(FunctionField::kResults)) {
      results[entry.text(kMapKey)] = entry.text(kMapValue);
    }
    for (const wire::Message& output : signature.children(SignatureField::kOutputs)) {
      body.add_output(resolve(results[output.text(ArgumentField::kName)], body),
                      type_of_argument(output));
    }
    return function;
  }

 private:
  static ValueType type_of_argument(const wire::Message& argument) {
    ValueType type = to_value_type(read_argument(argument).type, std::nullopt);
    type.unmodelled = argument.bytes_except();
    return type;
  }

  const OperatorDefinition* definition_of(const Node& node) const {
    const OperatorDefinition* const usual = find_definition(node.op.type);
    const auto own = definitions_.find(node.op.type);
    return usual != nullptr || own == definitions_.end() ? usual : &own->second;
  }

  Node& read_node(const wire::Message& message, Graph& graph) {
    const std::string name = message.text(NodeField::kName);
    if (name.empty() || graph.find_node(name) != nullptr) {
      throw Error(ErrorCode::InvalidInput, "has no name, or that of another node", {},
                  describe("node", name));
    }
    Node& node = graph.add_node({.type = message.text(NodeField::kOperator)}, name);
    node.unmodelled = message.bytes_except(
        {NodeField::kName, NodeField::kOperator, NodeField::kInputs, NodeField::kAttributes});
    try {
      for (const wire::Message& entry : message.children(NodeField::kAttributes)) {
        node.set_attribute(read_attribute(entry));
      }
    } catch (const Error& error) {
      throw error.located({}, describe(node));
    }
    if (!add_outputs(node)) {
      node.set_attribute({.name = kUnknownOutputs, .value = int64_t{1}});
    }
    return node;
  }

  void add_output(Node& node, size_t port, std::string name) {
    value_count_ += port + 1 - std::min(port, node.outputs().size());
    if (value_count_ > limits::kInlinedSize) {
      throw Error(ErrorCode::LimitExceeded, "its nodes have over 4,000,000 outputs");
    }
    node.set_output(port, &node.graph().add_value(std::move(name)));
  }

  /// False, with none added, if they are not known.
  bool add_outputs(Node& node) {
    const OperatorDefinition* const definition = definition_of(node);
    if (definition == nullptr) {
      return false;
    }
    std::vector<std::string> names;
    for (const Argument& argument : definition->outputs) {
      const std::optional<std::vector<Type>> types = port_types(argument, node, *definition);
      if (!types) {
        return false;
      }
      for (size_t index = 0; index < types->size(); ++index) {
        names.push_back(node.graph().name.empty()
                            ? output_name(node, names.size())
                            : fmt::format("{}:{}:{}", node.name(), argument.name, index));
      }
    }
    for (std::string& name : names) {
      add_output(node, node.outputs().size(), std::move(name));
    }
    return true;
  }

  /// A reference to nothing gives a value with no definition, for the verifier to report.
  Value& resolve(const std::string& reference, Graph& graph) {
    const bool is_in_function = !graph.name.empty();
    const size_t colon = reference.find(':');
    const std::string name =
        is_in_function || colon != std::string::npos ? reference : reference + ":0";
    if (Value* const value = graph.find_value(name)) {
      return *value;
    }
    Node* const node = graph.find_node(std::string_view(reference).substr(0, colon));
    if (node == nullptr || node->attribute(kUnknownOutputs) == nullptr) {
      return graph.add_value(name);
    }
    const std::optional<uint32_t> port = is_in_function
                                             ? static_cast<uint32_t>(node->outputs().size())
                                             : to_number<uint32_t>(name.substr(name.find(':') + 1));
    if (!port || *port > kHighestGuessedPort || node->output(*port) != nullptr) {
      return graph.add_value(name);
    }
    add_output(*node, *port, name);
    return *node->output(*port);
  }

  void connect(Node& node, const std::string& reference) {
    if (!reference.starts_with('^')) {
      node.set_input(node.inputs().size(), &resolve(reference, node.graph()));
      return;
    }
    Node* const earlier = node.graph().find_node(reference.substr(1));
    if (earlier != nullptr) {
      node.add_control_input(*earlier);
    } else if (node.graph().find_value(reference.substr(1)) != nullptr) {
      node.unmodelled +=
          wire::delimited_field(NodeField::kInputs, reference);  // A function's input.
    } else {
      throw Error(ErrorCode::InvalidInput,
                  fmt::format("its control input '{}' is no node", reference.substr(1)), {},
                  describe(node));
    }
  }

  std::map<std::string, OperatorDefinition> definitions_;
  uint64_t value_count_ = 0;
};

/// In the main graph a port is a number, so there is nothing to guess but how many there are.
void settle_unknown_outputs(Graph& graph) {
  for (Node& node : graph.nodes()) {
    if (node.attribute(kUnknownOutputs) == nullptr) {
      continue;
    }
    node.remove_attribute(kUnknownOutputs);
    for (size_t port = 0; port < std::max<size_t>(node.outputs().size(), 1); ++port) {
      if (node.output(port) == nullptr) {
        node.set_output(port, &graph.add_value(output_name(node, port)));
      }
    }
  }
}

}  // namespace

Model read_graph_def(const wire::Message& graph, const std::vector<wire::Message>& operators) {
  Model model = {.dialect = Dialect::TensorFlow,
                 .format_version = graph.child(GraphField::kVersions).integer(1),
                 .unmodelled = graph.bytes_except({GraphField::kNodes, GraphField::kLibrary})};
  GraphReader reader;
  std::vector<wire::Message> functions;
  std::string other_library_fields;
  for (const wire::Message& library : graph.children(GraphField::kLibrary)) {
    std::ranges::move(library.children(LibraryField::kFunctions), std::back_inserter(functions));
    other_library_fields += library.bytes_except({LibraryField::kFunctions});
  }
  if (graph.has(GraphField::kLibrary)) {
    model.unmodelled += wire::delimited_field(GraphField::kLibrary, other_library_fields);
  }
  for (const wire::Message& function : functions) {
    reader.define(function.child(FunctionField::kSignature));
  }
  for (const wire::Message& definition : operators) {
    reader.define(definition);
  }
  reader.read_nodes(graph.children(GraphField::kNodes), *model.graph);
  settle_unknown_outputs(*model.graph);
  for (const wire::Message& function : functions) {
    model.functions.push_back(reader.read_function(function));
  }
  return model;
}

}  // namespace graftwork::tf
