#include "internal/surgery/inline.h"

#include <ranges>
#include "graftwork/graph/edit.h"
#include "graftwork/graph/verify.h"
#include "internal/analysis/evaluation.h"
#include "internal/formats/onnx/schema.h"
#include "internal/graph/guards.h"
#include "surgery/interface.h"

namespace graftwork {
namespace {

/// Whether each node of the function means the same under the model's opsets.
bool fits_opsets(const Function& function, const Model& model) {
  for (const Graph* const graph : graphs_within(*function.body)) {
    for (const Node& node : graph->nodes()) {
      if (!find_opset_version(model.opsets, node.op.domain) ||
          Schema::find(node, function.opsets) != Schema::find(node, model.opsets)) {
        return false;
      }
    }
  }
  return true;
}

}  // namespace

std::optional<Function> definition_of(const Node& node, const Model& model,
                                      const Inference& facts) {
  // ONNX's body applies such a cap, and ONNX Runtime does not.
  if (node.is("Attention") && node.attribute_or("softcap", 0.0F) < 0) {
    return std::nullopt;
  }
  const std::optional<Schema> schema = Schema::find(node, model.opsets);
  std::vector<ValueType> types;
  for (const Value* const input : node.inputs()) {
    types.push_back(declarable(facts.fact(input).type));
  }
  return schema && subgraphs_of(node).empty() ? schema->definition(node, types, model.opsets)
                                              : std::nullopt;
}

void import_opsets_of_functions(Model& model) {
  for (const Function& function : model.functions) {
    for (const Opset& opset : function.opsets) {
      if (!find_opset_version(model.opsets, opset.domain)) {
        model.opsets.push_back({.domain = opset.domain, .version = opset.version});
      }
    }
  }
}

size_t inline_calls(Model& model, NameSupply& names,
                    const std::function<bool(const Node&)>& stays) {
  surgery::FunctionSweeper sweeper(model);
  FunctionTable functions = calls_are_bounded(model) ? function_table(model) : FunctionTable();
  std::erase_if(functions, [&](const auto& entry) { return !fits_opsets(*entry.second, model); });
  size_t count = 0;
  for (size_t before = SIZE_MAX; count != before;) {
    before = count;
    for (const Graph* const graph : graphs_within(*model.graph)) {
      for (Node& node : graph->nodes()) {
        const auto callee = functions.find(node.op);
        if (callee != functions.end() && !stays(node)) {
          inline_function(node, *callee->second, names);
          ++count;
        }
      }
    }
  }
  sweeper.sweep();
  return count;
}

size_t inline_taken_branches(Model& model, const Evaluation& facts, NameSupply& names) {
  // Inner graphs first: inlining copies a branch, and a copy has no facts. Within a graph the order
  // is kept, or the users of a value that passes through many Ifs would be moved once for each.
  std::vector<std::pair<Node*, const Graph*>> branches;
  const std::vector<Graph*> graphs = graphs_within(*model.graph);
  for (const Graph* const graph : std::views::reverse(graphs)) {
    for (Node& node : graph->nodes()) {
      if (const Graph* const branch = facts.taken_branch(node);
          branch != nullptr && !names_a_plugin(node)) {
        branches.emplace_back(&node, branch);
      }
    }
  }
  for (const auto& [node, branch] : branches) {
    inline_subgraph(*node, *branch, names);
  }
  return branches.size();
}

}  // namespace graftwork
