#include "quantization/weights.h"

#include <algorithm>
#include <numeric>

#include "graftwork/graph/copy.h"
#include "internal/analysis/weights.h"
#include "internal/tensor/cast.h"
#include "internal/tensor/view.h"

namespace graftwork::quantization {

bool Weight::takes_factors() const {
  return may_have_factors && kind == Kind::Product &&
         std::ranges::all_of(uses, [&](const Use& use) {
           return use.input == uses.front().input && sums_last_axis(*use.node, 0);
         });
}

Tensor Weight::as_matrix(const Tensor& tensor) const {
  Shape axes(tensor.shape().size());
  std::iota(axes.begin(), axes.end(), 0);
  std::swap(axes[0], axes[has_inputs_first ? 1 : 0]);
  return reshape_tensor(transpose_tensor(tensor, axes), {outputs(), width()});
}

Tensor Weight::prepared() const {
  // The factors come last, so that the transposes on either side of a tied head cancel.
  const Tensor matrix = as_matrix(solved.value_or(narrow.value_or(seen)));
  return factors.empty() ? matrix
                         : scale_tensor(cast_tensor(matrix, DType::Float32),
                                        {factors.begin(), factors.end()}, 1);
}

bool Weight::lends_codes_to(const Weight& table) const {
  return kind == Kind::Product && table.kind == Kind::Table && origin == table.origin &&
         !turns_origin && !table.turns_origin && factors.empty() &&
         precision.grid == table.precision.grid;
}

std::vector<Node*> nodes_in_order(const Graph& graph) {
  std::vector<Node*> nodes;
  for (Node& node : graph.nodes()) {
    nodes.push_back(&node);
    for (const Graph* const body : subgraphs_of(node)) {
      std::ranges::copy(nodes_in_order(*body), std::back_inserter(nodes));
    }
  }
  return nodes;
}

Twin::Twin(const Model& original) : model(copy_model(original)) {
  const std::vector<Node*> copies = nodes_in_order(*model.graph);
  for (size_t index = 0; const Node* const node : nodes_in_order(*original.graph)) {
    Node* const copy = nodes[node] = copies.at(index++);
    original_nodes[copy] = node;
    for (size_t slot = 0; slot < node->inputs().size(); ++slot) {
      values[node->input(slot)] = copy->input(slot);
    }
    for (size_t slot = 0; slot < node->outputs().size(); ++slot) {
      values[node->output(slot)] = copy->output(slot);
    }
  }
}

}  // namespace graftwork::quantization
