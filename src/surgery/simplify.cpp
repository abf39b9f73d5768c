#include "surgery/simplify.h"

#include <algorithm>
#include <ranges>

#include "graftwork/graph/edit.h"
#include "internal/analysis/shapes.h"
#include "internal/formats/onnx/schema.h"

namespace graftwork::surgery {
namespace {

using Elements = std::vector<Dimension>;

/// Counts the nodes of the main graph and its subgraphs for which `change` holds.
template <typename Change>
size_t change_nodes(Model& model, const Change& change) {
  size_t count = 0;
  for (const Graph* const graph : graphs_within(*model.graph)) {
    for (Node& node : graph->nodes()) {
      count += !names_a_plugin(node) && change(node) ? 1 : 0;
    }
  }
  return count;
}

std::optional<std::vector<int64_t>> constant_target(const Node& reshape, const Inference& facts) {
  const std::optional<Elements>& target = facts.fact(reshape.input(1)).elements;
  const Elements sizes = facts.fact(reshape.input(0)).type.shape.value_or(Elements());
  if (!target) {
    return std::nullopt;
  }
  const bool zero_is_a_size = reshape.attribute_or<int64_t>("allowzero", 0) != 0;
  const auto positive_sizes = std::ranges::count_if(
      *target, [](const Dimension& element) { return element.size.value_or(0) > 0; });
  std::vector<int64_t> numbers;
  for (const Dimension& element : *target) {
    const size_t axis = numbers.size();
    if (element.size && !(zero_is_a_size && element.size == 0)) {
      numbers.push_back(*element.size);
    } else if (axis < sizes.size() && are_equal(element, sizes[axis])) {
      numbers.push_back(0);
    } else if (!element.symbol.empty() && positive_sizes + 1 == std::ssize(*target)) {
      numbers.push_back(-1);  // Beside a symbol it would fail on an empty tensor.
    } else {
      return std::nullopt;
    }
  }
  return numbers;
}

bool fix_reshape(Node& node, const Inference& facts, NameSupply& names) {
  const auto numbers = node.is("Reshape") ? constant_target(node, facts) : std::nullopt;
  if (!numbers) {
    return false;
  }
  const std::string name = names.fresh(node.input(1)->name() + "_constant");
  node.set_input(1,
                 &node.graph().add_initializer(name, {.tensor = Tensor::from_integers(*numbers)}));
  node.remove_attribute("allowzero");
  return true;
}

bool have_same_type(const Fact& left, const Fact& right) {
  return left.type.dtype == right.type.dtype && left.type.dtype != DType::Undefined &&
         are_equal(left.type.shape, right.type.shape);
}

bool forward_equal_operand(Node& node, const Inference& facts, const NameSupply& names) {
  const Fact& result = facts.fact(node.output(0));
  if (!result.elements || node.is("Identity") || node.outputs().size() != 1) {
    return false;
  }
  for (size_t slot = 0; slot < node.inputs().size(); ++slot) {
    const Fact& operand = facts.fact(node.input(slot));
    if (have_same_type(operand, result) && are_equal(operand.elements, result.elements)) {
      return bypass_node(node, names, slot);
    }
  }
  return false;
}

}  // namespace

size_t inline_taken_branches(Model& model, const Evaluation& facts, NameSupply& names) {
  // Inner graphs first: inlining copies a branch, and a copy has no facts. Within a graph the order
  // is kept, or the users of a value that passes through many Ifs would be moved once for each.
  std::vector<std::pair<Node*, const Graph*>> branches;
  const std::vector<Graph*> graphs = graphs_within(*model.graph);
  for (const Graph* const graph : std::views::reverse(graphs)) {
    for (Node& node : graph->nodes()) {
      if (const Graph* const branch = facts.taken_branch(node); branch && !names_a_plugin(node)) {
        branches.emplace_back(&node, branch);
      }
    }
  }
  for (const auto& [node, branch] : branches) {
    inline_subgraph(*node, *branch, names);
  }
  return branches.size();
}

size_t simplify_shape_arithmetic(Model& model, const Inference& facts, NameSupply& names) {
  return change_nodes(model, [&](Node& node) {
    return fix_reshape(node, facts, names) || forward_equal_operand(node, facts, names);
  });
}

size_t remove_identities(Model& model, const NameSupply& names, bool only_of_constants) {
  return change_nodes(model, [&](Node& node) {
    return node.is("Identity") && node.input(0) != nullptr &&
           (!only_of_constants || fixed_tensor(*node.input(0), model)) && bypass_node(node, names);
  });
}

size_t remove_idle_nodes(Model& model, const Inference& facts, const NameSupply& names) {
  return change_nodes(model, [&](Node& node) {
    const Fact& operand = facts.fact(node.input(0));
    const Fact& result = facts.fact(node.output(0));
    const bool keeps_dtype =
        operand.type.dtype == result.type.dtype && operand.type.dtype != DType::Undefined;
    const bool is_idle =
        (node.is("Cast") && keeps_dtype) ||
        ((node.is("Reshape") || node.is("Expand")) && have_same_type(operand, result));
    return is_idle && bypass_node(node, names);
  });
}

}  // namespace graftwork::surgery
