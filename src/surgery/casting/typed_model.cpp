#include "surgery/casting/typed_model.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "graftwork/graph/edit.h"

namespace graftwork::casting {

TypedModel::TypedModel(const Model& model) : model_(&model), facts_(model) {
  list_nodes(*model.graph);
  const auto share = [&](const Node* node) { share_types(*node); };
  std::ranges::for_each(nodes_, share);
  std::ranges::for_each(std::views::reverse(nodes_), share);
  std::ranges::for_each(nodes_, share);
}

DType TypedModel::dtype_of(const Value* value) const {
  const auto shared = shared_types_.find(value);
  return shared != shared_types_.end() ? shared->second : fact(value).type.dtype;
}

void TypedModel::list_nodes(const Graph& graph) {
  for (const Node& node : graph.nodes()) {
    for (const Graph* const subgraph : subgraphs_of(node)) {
      list_nodes(*subgraph);
    }
    nodes_.push_back(&node);
  }
}

void TypedModel::share_types(const Node& node) {
  const auto is_unknown = [&](const Value* value) {
    return value != nullptr && dtype_of(value) == DType::Undefined &&
           fact(value).type.other.empty();
  };
  if (std::ranges::none_of(node.inputs(), is_unknown) &&
      std::ranges::none_of(node.outputs(), is_unknown)) {
    return;
  }
  const std::optional<Signature> signature = Signature::find(node, model_->opsets);
  // The ports of control flow have one variable, and types of their own.
  if (!signature || !subgraphs_of(node).empty()) {
    return;
  }
  std::map<std::string_view, DType> known = {{"tensor(float)", DType::Float32}};
  const std::vector<Port> ports = ports_of(node);
  for (const auto& [side, slot, value] : ports) {
    if (dtype_of(value) != DType::Undefined) {
      known.emplace(signature->type_variable(side, slot), dtype_of(value));
    }
  }
  known.erase("");
  for (const auto& [side, slot, value] : ports) {
    const auto found = known.find(signature->type_variable(side, slot));
    if (found != known.end() && is_unknown(value)) {
      shared_types_[value] = found->second;
    }
  }
}

}  // namespace graftwork::casting
