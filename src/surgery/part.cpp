#include "internal/surgery/part.h"

#include "graftwork/graph/copy.h"
#include "graftwork/graph/edit.h"
#include "internal/formats/onnx/schema.h"
#include "internal/formats/onnx/weightless.h"

namespace graftwork {
namespace {

void copy_if_initializer(const Value& value, Graph& graph, GraphCopier& copier) {
  if (graph.find_value(value.name()) != nullptr) {
    return;
  }
  if (const Constant* const constant = value.initializer()) {
    copier.bind(value, &graph.add_initializer(value.name(), *constant));
  } else if (const SparseConstant* const sparse = value.sparse_initializer()) {
    copier.bind(value, &graph.add_sparse_initializer(std::make_shared<SparseConstant>(*sparse)));
  }
}

}  // namespace

Model copy_part(const Model& model, std::span<const Node* const> nodes,
                const std::vector<TypedValue>& inputs, const std::vector<TypedValue>& outputs) {
  Model part = {.format_version = model.format_version,
                .opsets = model.opsets,
                .producer_name = "graftwork",
                .origin = model.origin};
  separate_initializers_from_inputs(part);
  Graph& graph = *part.graph;
  graph.name = "part";
  GraphCopier copier;
  for (const auto& [value, type] : inputs) {
    copy_if_initializer(*value, graph, copier);
    if (Value* const with_default = graph.find_value(value->name())) {
      with_default->type = type;
      graph.mark_input(*with_default);
    } else {
      copier.bind(*value, &graph.add_input(value->name(), type));
    }
  }
  for (const Node* const node : nodes) {
    for (const Value* const value : values_read_by(*node)) {
      copy_if_initializer(*value, graph, copier);
    }
    copier.copy_node(*node, graph);
  }
  for (const auto& [value, type] : outputs) {
    copy_if_initializer(*value, graph, copier);
    graph.add_output(*copier.copy_of(value), type);
  }
  for (const auto& [id, function] : functions_called_by(graph, function_table(model))) {
    part.functions.push_back(GraphCopier().copy_function(*function));
  }
  set_weightless_mark(part, count_stripped(part) != 0);
  return part;
}

}  // namespace graftwork
