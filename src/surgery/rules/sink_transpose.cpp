#include <algorithm>
#include <map>
#include <unordered_set>

#include "internal/surgery/rules.h"
#include "internal/tensor/view.h"
#include "surgery/rules/channels_first.h"

namespace graftwork::rules {
namespace {

using namespace rewrite;

/// Of the Transpose that puts the channels of one of the node's data inputs last; empty if none.
Integers incoming_permutation(const Node& node) {
  for (const Value* const input : node.inputs().first(count_data_inputs(node))) {
    if (const Integers permutation = permutation_of(input != nullptr ? input->producer() : nullptr);
        puts_channels_last(permutation)) {
      return permutation;
    }
  }
  return {};
}

class TransposeSinker {
 public:
  RuleResult operator()(RuleMatch& match) {
    const Node& node = match.root();
    // At a second visit, `transposed_` would hold values that are made after the node.
    if (!visited_.insert(&node).second) {
      return {};
    }
    if (const Integers own = permutation_of(&node); !own.empty() && !puts_channels_last(own)) {
      transposed_.emplace(std::pair(node.input(0), own), node.output(0));
    }
    const Integers permutation = incoming_permutation(node);
    // Two outputs of one tensor share its Transpose.
    if (permutation.empty() || (node.is("Identity") && is_graph_output(*node.output(0)))) {
      return {};
    }
    const std::optional<LayoutChange> change = plan_channels_first(match, permutation.size());
    Exprs inputs = match.inputs();
    const std::span<Expr> data = std::span(inputs).first(count_data_inputs(node));
    const auto is_free = [&](const Expr& x) { return is_free_to_transpose(x, permutation); };
    if (!change || !std::ranges::all_of(data, is_free)) {
      return {};
    }
    for (Expr& x : data) {
      x = with_channels_first(x, permutation);
    }
    for (const auto& [slot, list] : change->lists) {
      inputs[slot] = inputs[slot].ints(list);
    }
    Exprs results = match.root_with(inputs, change->attributes);
    for (Expr& result : results) {
      result = transpose(result, change->result_permutation);
    }
    return results;
  }

 private:
  /// `x` with its channels first, where that takes no new node; null otherwise.
  Value* find_channels_first(const Expr& x, const Integers& permutation) const {
    const Node* const producer = x.value()->producer();
    if (permutation_of(producer) == permutation) {
      return producer->input(0);
    }
    const auto found = transposed_.find({x.value(), inverse_of(permutation)});
    const bool is_at_hand = found != transposed_.end() && !found->second->is_erased() &&
                            &found->second->graph() == &x.builder().graph();
    return is_at_hand ? found->second : nullptr;
  }

  /// Whether an operand can have its channels first without one more Transpose than there would be.
  bool is_free_to_transpose(const Expr& x, const Integers& permutation) const {
    if (!x.is_given() || find_channels_first(x, permutation) != nullptr) {
      return true;
    }
    const auto& shape = x.type().shape;
    const auto is_long = [](const Dimension& dimension) { return dimension.size != 1; };
    return shape && shape->size() <= permutation.size() &&
           (x.constant() || std::ranges::none_of(*shape, is_long) ||
            (shape->size() == permutation.size() &&
             std::none_of(shape->begin() + 1, shape->end() - 1, is_long)));
  }

  Expr with_channels_first(const Expr& x, const Integers& permutation) {
    if (!x.is_given()) {
      return x;
    }
    if (Value* const found = find_channels_first(x, permutation)) {
      return x.builder().expr(found);
    }
    if (const auto shape = x.type().fixed_shape(); shape && count_elements(*shape) == 1) {
      return x;
    }
    const Integers inverse = inverse_of(permutation);
    const std::optional<Tensor> tensor = x.constant();
    if (!tensor) {
      return transpose(x, inverse);
    }
    Shape shape = tensor->shape();
    shape.insert(shape.begin(), permutation.size() - shape.size(), 1);
    const Expr moved = x.builder().constant(
        transpose_tensor(reshape_tensor(*tensor, shape), inverse), x.value()->name());
    transposed_[{x.value(), inverse}] = moved.value();
    return moved;
  }

  std::unordered_set<const Node*> visited_;
  std::map<std::pair<const Value*, Integers>, Value*> transposed_;  ///< By value and permutation.
};

}  // namespace

Rule sink_transpose() {
  return {.name = "sink-transpose", .pattern = AnyNode(), .rewrite = TransposeSinker()};
}

}  // namespace graftwork::rules
