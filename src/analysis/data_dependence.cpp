#include "internal/analysis/data_dependence.h"

#include <algorithm>
#include <unordered_set>

#include "graftwork/graph/edit.h"
#include "internal/graph/operators.h"

namespace graftwork {
namespace {

/// The inputs whose elements decide the shape of the node's result.
std::span<Value* const> size_deciding_inputs(const Node& node) {
  if (is_one_of(node, {"NonZero", "NonMaxSuppression", "Unique", "Range", "ConstantOfShape"})) {
    return node.inputs();
  }
  const bool takes_sizes =
      is_one_of(node, {"Compress", "Slice", "TopK", "Split", "Reshape", "Expand", "Tile"});
  return takes_sizes && !node.inputs().empty() ? node.inputs().subspan(1)
                                               : std::span<Value* const>();
}

bool decides_a_size(const Graph& graph, std::unordered_set<const Value*>& data) {
  const auto is_data = [&](const Value* value) { return value != nullptr && data.contains(value); };
  data.insert(graph.inputs().begin(), graph.inputs().end());
  for (const Node& node : graph.nodes()) {
    if (std::ranges::any_of(size_deciding_inputs(node), is_data) ||
        std::ranges::any_of(subgraphs_of(node),
                            [&](const Graph* inner) { return decides_a_size(*inner, data); })) {
      return true;
    }
    if (!is_one_of(node, {"Shape", "Size"}) && std::ranges::any_of(values_read_by(node), is_data)) {
      data.insert(node.outputs().begin(), node.outputs().end());
    }
  }
  return false;
}

}  // namespace

bool has_data_dependent_sizes(const Model& model) {
  std::unordered_set<const Value*> data;
  return decides_a_size(*model.graph, data) ||
         std::ranges::any_of(model.functions, [&](const Function& each) {
           return decides_a_size(*each.body, data);
         });
}

}  // namespace graftwork
