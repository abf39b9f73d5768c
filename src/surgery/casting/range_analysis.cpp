#include "surgery/casting/range_analysis.h"

#include <algorithm>
#include <limits>
#include <ranges>

#include "graftwork/graph/edit.h"
#include "surgery/casting/amplifying_layers.h"
#include "surgery/casting/range_rules.h"

namespace graftwork::casting {
namespace {

constexpr double kLargestUnknownInteger = 0x1p31;

/// The values that are added to attention scores as they are, or through views. If one is an input
/// of the model, its caller may well fill it with the lowest float.
std::unordered_set<const Value*> find_masks(const TypedModel& types) {
  std::unordered_set<const Value*> scores;
  std::unordered_set<const Value*> masks;
  for (const Node* const node : std::views::reverse(types.nodes())) {
    const bool gives_mask = masks.contains(node->output(0));
    const bool gives_scores = scores.contains(node->output(0));
    const bool moves = is_one_of(
        *node, {"Identity", "Cast", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose",
                "Expand", "Tile", "Slice", "Gather", "Concat", "Where", "Max", "Min", "Clip"});
    const bool adds = is_one_of(*node, {"Add", "Sum"});
    if ((adds && gives_scores) || ((adds || moves) && gives_mask)) {
      masks.insert(node->inputs().begin(), node->inputs().end());
    }
    if (is_one_of(*node, {"Softmax", "LogSoftmax"}) ||
        (gives_scores && (moves || is_one_of(*node, {"Mul", "Div"})))) {
      scores.insert(node->inputs().begin(), node->inputs().end());
    }
    if (is_one_of(*node, {"Attention", "MultiHeadAttention"})) {
      masks.insert(node->input(node->is("Attention") ? 3 : 5));
    }
  }
  return masks;
}

}  // namespace

RangeAnalysis::RangeAnalysis(const TypedModel& types, ConstantRanges& constants, DType to)
    : types_(&types), constants_(&constants), masks_(find_masks(types)) {
  analyze(*types.model().graph);
  if (to == DType::Float16) {
    amplifying_ = find_amplifying_layers(types, *this);
  }
  if (!amplifying_.empty()) {
    analyze(*types.model().graph);
  }
}

const Range& RangeAnalysis::of(const Value* value) const {
  static const Range zero;
  const auto found = ranges_.find(value);
  return found == ranges_.end() ? zero : found->second;
}

/// What holds for any value of its type, or is assumed of one.
Range RangeAnalysis::of_type(const Value& value) {
  const DType dtype = types_->dtype_of(&value);
  if (!is_integer(dtype) && dtype != DType::Bool) {
    return Range::activation(++origins_);
  }
  const double largest = std::min(largest_value(dtype), kLargestUnknownInteger);
  return {.low = kind_of(dtype) == DTypeKind::Signed ? -largest - 1 : 0,
          .high = largest,
          .origin = ++origins_,
          .is_unknown_integer = largest > kLargestFloat16};
}

/// For a value that no node makes.
Range RangeAnalysis::of_input(const Value& input) {
  if (const SparseConstant* const sparse = input.sparse_initializer()) {
    return hull(constants_->of(sparse->values.tensor), Range());
  }
  if (const Constant* const constant = input.initializer()) {
    const Range stored = constants_->of(constant->tensor);
    // A default that is an epsilon stands for other epsilons.
    return input.is_input() && !stored.vanishes() ? hull(stored, of_type(input)) : stored;
  }
  Range range = of_type(input);
  const Node* const owner = input.graph().owner();
  if (range.degree == 0) {
    return range;
  }
  if (owner == nullptr) {
    const double lowest = std::numeric_limits<float>::lowest();
    return masks_.contains(&input) ? range.within(lowest, range.high) : range;
  }
  // Loop and Scan list their inputs as their bodies do. What they carry may grow at each step.
  const std::span<Value* const> inputs = input.graph().inputs();
  const auto slot = static_cast<size_t>(std::ranges::find(inputs, &input) - inputs.begin());
  return hull(Range::open(range.origin), of(owner->input(slot)));
}

void RangeAnalysis::analyze(const Graph& graph) {
  for (const Value* const value : graph.values()) {
    if (value->producer() == nullptr) {
      ranges_[value] = of_input(*value);
    }
  }
  for (const Node& node : graph.nodes()) {
    for (const Graph* const subgraph : subgraphs_of(node)) {
      analyze(*subgraph);
    }
    for (size_t slot = 0; slot < node.outputs().size(); ++slot) {
      const Value* const output = node.output(slot);
      if (output == nullptr) {
        continue;
      }
      const std::optional<Tensor>& constant = types_->fact(output).constant;
      ranges_[output] = constant && constant->element_count() <= kLargestFormulaConstant
                            ? constants_->of(*constant)
                            : range_of_result({node, slot, *types_, *this, of_type(*output)});
      if (amplifying_.contains(&node)) {
        ranges_[output] = Range::open(++origins_);
      }
    }
  }
}

}  // namespace graftwork::casting
