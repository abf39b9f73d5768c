#include "surgery/rules/channels_first.h"

#include <algorithm>
#include <array>

namespace graftwork::rules {
namespace {

using namespace rewrite;

constexpr size_t kLongestList = 128;

bool is_elementwise(const Node& node) {
  constexpr std::array kTypes = {"Abs",
                                 "Add",
                                 "And",
                                 "Cast",
                                 "Ceil",
                                 "Clip",
                                 "Cos",
                                 "Div",
                                 "Elu",
                                 "Equal",
                                 "Erf",
                                 "Exp",
                                 "Floor",
                                 "Gelu",
                                 "Greater",
                                 "GreaterOrEqual",
                                 "HardSigmoid",
                                 "HardSwish",
                                 "Identity",
                                 "LeakyRelu",
                                 "IsNaN",
                                 "Less",
                                 "LessOrEqual",
                                 "Log",
                                 "Max",
                                 "Mean",
                                 "Min",
                                 "Mish",
                                 "Mod",
                                 "Mul",
                                 "Neg",
                                 "Not",
                                 "Or",
                                 "PRelu",
                                 "Pow",
                                 "Reciprocal",
                                 "Relu",
                                 "Round",
                                 "Selu",
                                 "Sigmoid",
                                 "Sign",
                                 "Sin",
                                 "Softplus",
                                 "Softsign",
                                 "Sqrt",
                                 "Sub",
                                 "Sum",
                                 "Tanh",
                                 "ThresholdedRelu",
                                 "Where"};
  return std::ranges::any_of(kTypes, [&](const char* type) { return node.is(type); });
}

std::optional<Integers> list_in(const Value* value, const RuleMatch& match) {
  const std::optional<Tensor>& tensor = match.fact(value).constant;
  const bool fits =
      tensor && tensor->dtype() == DType::Int64 && tensor->element_count() <= kLongestList;
  return fits ? std::optional(tensor->leading_integers(kLongestList)) : std::nullopt;
}

int64_t permuted_axis(int64_t axis, const Integers& permutation) {
  return permutation.at(axis < 0 ? axis + std::ssize(permutation) : axis);
}

Integers permuted_axes(Integers axes, const Integers& permutation) {
  for (int64_t& axis : axes) {
    axis = permuted_axis(axis, permutation);
  }
  return axes;
}

/// The permutation of what is left when these axes of the channels-first tensor go.
Integers permutation_without(Integers permutation, const Integers& gone) {
  std::erase_if(permutation, [&](int64_t axis) { return std::ranges::count(gone, axis) != 0; });
  for (int64_t& axis : permutation) {
    axis -= std::ranges::count_if(gone, [own = axis](int64_t each) { return each < own; });
  }
  return permutation;
}

/// For a reduction or a Squeeze.
std::optional<LayoutChange> plan_removal(const RuleMatch& match, const Integers& permutation) {
  const Node& node = match.root();
  const bool is_in_attribute = node.attribute("axes") != nullptr;
  const std::optional<Integers> given =
      is_in_attribute ? node.attribute_or<Integers>("axes", {}) : list_in(node.input(1), match);
  if (!given || given->empty()) {
    return std::nullopt;
  }
  const Integers axes = permuted_axes(*given, permutation);
  const bool keeps_axes = !node.is("Squeeze") && node.attribute_or<int64_t>("keepdims", 1) != 0;
  LayoutChange change = {.result_permutation =
                             keeps_axes ? permutation : permutation_without(permutation, axes)};
  if (is_in_attribute) {
    change.attributes = {{"axes", axes}};
  } else {
    change.lists = {{1, axes}};
  }
  return change;
}

/// Only new spatial axes leave the channels last.
std::optional<LayoutChange> plan_insertion(Integers axes, size_t rank) {
  const auto new_rank = static_cast<int64_t>(rank + axes.size());
  for (int64_t& axis : axes) {
    axis += axis < 0 ? new_rank : 0;
    if (axis == 0 || axis == new_rank - 1) {
      return std::nullopt;
    }
    ++axis;
  }
  return LayoutChange{.lists = {{1, axes}},
                      .result_permutation = channels_last_permutation(new_rank)};
}

LayoutChange plan_pads(const Integers& pads, const Integers& permutation) {
  const auto middle = pads.begin() + std::ssize(permutation);
  Integers moved = permute({pads.begin(), middle}, inverse_of(permutation));
  std::ranges::copy(permute({middle, pads.end()}, inverse_of(permutation)),
                    std::back_inserter(moved));
  return {.lists = {{1, moved}}, .result_permutation = permutation};
}

}  // namespace

size_t count_data_inputs(const Node& node) {
  return is_elementwise(node) || node.is("Concat") ? node.inputs().size()
                                                   : std::min<size_t>(node.inputs().size(), 1);
}

std::optional<LayoutChange> plan_channels_first(const RuleMatch& match, size_t rank) {
  const Node& node = match.root();
  const Integers permutation = channels_last_permutation(rank);
  if (is_elementwise(node)) {
    return LayoutChange{.result_permutation = permutation};
  }
  if (node.is("Concat") || node.is("Split") || node.is("Softmax") || node.is("LogSoftmax")) {
    const auto axis = node.attribute_or<int64_t>("axis", node.is("Split") ? 0 : -1);
    return LayoutChange{.attributes = {{"axis", permuted_axis(axis, permutation)}},
                        .result_permutation = permutation};
  }
  if (node.op.type.starts_with("Reduce") || node.is("Squeeze")) {
    return plan_removal(match, permutation);
  }
  const std::optional<Integers> list = list_in(node.input(node.is("Slice") ? 3 : 1), match);
  if (!list) {
    return std::nullopt;
  }
  if (node.is("Slice")) {
    return LayoutChange{.lists = {{3, permuted_axes(*list, permutation)}},
                        .result_permutation = permutation};
  }
  if (node.is("Pad") && node.input(3) == nullptr && list->size() == 2 * rank) {
    return plan_pads(*list, permutation);
  }
  if (node.is("Tile") && list->size() == rank) {
    return LayoutChange{.lists = {{1, permute(*list, inverse_of(permutation))}},
                        .result_permutation = permutation};
  }
  return node.is("Unsqueeze") ? plan_insertion(*list, rank) : std::nullopt;
}

}  // namespace graftwork::rules
