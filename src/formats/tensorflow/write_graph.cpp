#include <fmt/format.h>

#include "formats/tensorflow/graph_fields.h"
#include "formats/tensorflow/messages.h"
#include "graftwork/formats/tensorflow/save.h"
#include "internal/formats/tensorflow/nodes.h"

namespace graftwork {
namespace {

using namespace tf;

constexpr uint64_t kLargestMessage = (uint64_t{1} << 31) - 1;

std::string_view reference_to(const Value& value) {
  std::string_view name = value.name();
  const bool is_first_port = value.graph().name.empty() && name.ends_with(":0");
  name.remove_suffix(is_first_port ? 2 : 0);
  return name;
}

Rope write_node(const Node& node) {
  Rope message;
  message.append(wire::delimited_field(NodeField::kName, node.name()));
  message.append(wire::delimited_field(NodeField::kOperator, node.op.type));
  for (const Value* const input : node.inputs()) {
    message.append(wire::delimited_field(NodeField::kInputs, reference_to(*input)));
  }
  for (const Node* const earlier : node.control_inputs()) {
    message.append(wire::delimited_field(NodeField::kInputs, "^" + earlier->name()));
  }
  message.append(node.unmodelled);
  const Type tensor_type = node.op.type == "Const" ? type_in(node, "dtype") : Type::Invalid;
  for (const Attribute& attribute : node.attributes()) {
    if (attribute.name != kRestoredValue && attribute.name != kUnknownOutputs) {
      wire::append_delimited(message, NodeField::kAttributes,
                             write_attribute(attribute, tensor_type));
    }
  }
  return message;
}

Rope write_function(const Function& function) {
  const Graph& body = *function.body;
  std::string signature = wire::delimited_field(SignatureField::kName, function.id.type);
  for (const Value* const input : body.inputs()) {
    signature += wire::delimited_field(SignatureField::kInputs, input->type.unmodelled);
  }
  std::string results;
  for (size_t index = 0; index < body.outputs().size(); ++index) {
    const std::string& argument = body.output_type(index).unmodelled;
    signature += wire::delimited_field(SignatureField::kOutputs, argument);
    results += wire::delimited_field(
        FunctionField::kResults, write_map_entry(wire::Message(argument).text(ArgumentField::kName),
                                                 body.outputs()[index]->name()));
  }
  Rope message;
  message.append(wire::delimited_field(FunctionField::kSignature, signature + body.unmodelled));
  for (const Node& node : body.nodes()) {
    wire::append_delimited(message, FunctionField::kNodes, write_node(node));
  }
  message.append(results + function.unmodelled);
  return message;
}

}  // namespace

SourcePtr to_graph_def(const Model& model) {
  if (model.dialect != Dialect::TensorFlow) {
    throw Error(ErrorCode::Unsupported, "is not a TensorFlow graph", model.origin.path());
  }
  Rope graph;
  for (const Node& node : model.graph->nodes()) {
    wire::append_delimited(graph, GraphField::kNodes, write_node(node));
  }
  const wire::Message rest(model.unmodelled);
  if (!model.functions.empty() || rest.has(GraphField::kLibrary)) {
    Rope library;
    for (const Function& function : model.functions) {
      wire::append_delimited(library, LibraryField::kFunctions, write_function(function));
    }
    library.append(rest.text(GraphField::kLibrary));
    wire::append_delimited(graph, GraphField::kLibrary, std::move(library));
  }
  graph.append(rest.bytes_except({GraphField::kLibrary}));
  if (graph.size() > kLargestMessage) {
    throw Error(ErrorCode::LimitExceeded,
                fmt::format("the graph takes {}, and TensorFlow reads none over 2 GiB; convert it "
                            "to ONNX instead",
                            format_bytes(graph.size())),
                model.origin.path());
  }
  return std::move(graph).finish();
}

}  // namespace graftwork
