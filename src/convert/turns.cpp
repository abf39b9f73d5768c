#include "convert/turns.h"

#include <algorithm>
#include <array>

namespace graftwork::convert {
namespace {

constexpr size_t kLongestTurnedList = 128;

bool is_elementwise(const Node& node) {
  constexpr std::array kTypes = {"Abs",         "Add",         "And",        "Cast",
                                 "Ceil",        "Clip",        "Cos",        "Div",
                                 "Elu",         "Equal",       "Erf",        "Exp",
                                 "Floor",       "Gelu",        "Greater",    "GreaterOrEqual",
                                 "HardSigmoid", "HardSwish",   "Identity",   "LeakyRelu",
                                 "Less",        "LessOrEqual", "Log",        "Max",
                                 "Mean",        "Min",         "Mish",       "Mod",
                                 "Mul",         "Neg",         "Not",        "Or",
                                 "PRelu",       "Pow",         "Reciprocal", "Relu",
                                 "Round",       "Selu",        "Sigmoid",    "Sign",
                                 "Sin",         "Softplus",    "Softsign",   "Sqrt",
                                 "Sub",         "Sum",         "Tanh",       "ThresholdedRelu",
                                 "Where"};
  return std::ranges::any_of(kTypes, [&](const char* type) { return node.is(type); });
}

std::optional<Integers> list_in(const Value* value, const Inference& facts) {
  const std::optional<Tensor>& tensor = facts.fact(value).constant;
  const bool fits =
      tensor && tensor->dtype() == DType::Int64 && tensor->element_count() <= kLongestTurnedList;
  return fits ? std::optional(tensor->leading_integers(kLongestTurnedList)) : std::nullopt;
}

int64_t turned_axis(int64_t axis, const Integers& order) {
  return order.at(axis < 0 ? axis + std::ssize(order) : axis);
}

Integers turned_axes(Integers axes, const Integers& order) {
  for (int64_t& axis : axes) {
    axis = turned_axis(axis, order);
  }
  return axes;
}

/// The order of what is left when these axes of the turned tensor go.
Integers order_without(Integers order, const Integers& gone) {
  std::erase_if(order, [&](int64_t axis) { return std::ranges::count(gone, axis) != 0; });
  for (int64_t& axis : order) {
    axis -= std::ranges::count_if(gone, [own = axis](int64_t each) { return each < own; });
  }
  return order;
}

/// For a reduction or a Squeeze.
std::optional<Turn> turn_removal(const Node& node, const Integers& order, const Inference& facts) {
  const bool is_in_attribute = node.attribute("axes") != nullptr;
  const std::optional<Integers> given =
      is_in_attribute ? node.attribute_or<Integers>("axes", {}) : list_in(node.input(1), facts);
  if (!given || given->empty()) {
    return std::nullopt;
  }
  const Integers axes = turned_axes(*given, order);
  const bool keeps_axes = !node.is("Squeeze") && node.attribute_or<int64_t>("keepdims", 1) != 0;
  Turn turn = {.result_order = keeps_axes ? order : order_without(order, axes)};
  if (is_in_attribute) {
    turn.attributes = {{"axes", axes}};
  } else {
    turn.lists = {{1, axes}};
  }
  return turn;
}

/// Only new spatial axes leave the channels last.
std::optional<Turn> turn_insertion(Integers axes, size_t rank) {
  const auto new_rank = static_cast<int64_t>(rank + axes.size());
  for (int64_t& axis : axes) {
    axis += axis < 0 ? new_rank : 0;
    if (axis == 0 || axis == new_rank - 1) {
      return std::nullopt;
    }
    ++axis;
  }
  return Turn{.lists = {{1, axes}}, .result_order = channels_last_order(new_rank)};
}

Turn turn_pads(const Integers& pads, const Integers& order) {
  const auto middle = pads.begin() + std::ssize(order);
  Integers turned = picked({pads.begin(), middle}, inverse_of(order));
  std::ranges::copy(picked({middle, pads.end()}, inverse_of(order)), std::back_inserter(turned));
  return {.lists = {{1, turned}}, .result_order = order};
}

}  // namespace

Integers picked(const Integers& list, const Integers& order) {
  Integers result;
  for (const int64_t index : order) {
    result.push_back(list.at(index));
  }
  return result;
}

Integers inverse_of(const Integers& order) {
  Integers inverse(order.size());
  for (size_t place = 0; place < order.size(); ++place) {
    inverse.at(order[place]) = static_cast<int64_t>(place);
  }
  return inverse;
}

Integers channels_last_order(size_t rank) {
  Integers order = axes_between(0, static_cast<int64_t>(rank));
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

size_t count_data_inputs(const Node& node) {
  return is_elementwise(node) || node.is("Concat") ? node.inputs().size()
                                                   : std::min<size_t>(node.inputs().size(), 1);
}

std::optional<Turn> plan_turn(const Node& node, size_t rank, const Inference& facts) {
  const Integers order = channels_last_order(rank);
  if (is_elementwise(node)) {
    return Turn{.result_order = order};
  }
  if (node.is("Concat") || node.is("Split") || node.is("Softmax") || node.is("LogSoftmax")) {
    const auto axis = node.attribute_or<int64_t>("axis", node.is("Split") ? 0 : -1);
    return Turn{.attributes = {{"axis", turned_axis(axis, order)}}, .result_order = order};
  }
  if (node.op.type.starts_with("Reduce") || node.is("Squeeze")) {
    return turn_removal(node, order, facts);
  }
  const std::optional<Integers> list = list_in(node.input(node.is("Slice") ? 3 : 1), facts);
  if (!list) {
    return std::nullopt;
  }
  if (node.is("Slice")) {
    return Turn{.lists = {{3, turned_axes(*list, order)}}, .result_order = order};
  }
  if (node.is("Pad") && node.input(3) == nullptr && list->size() == 2 * rank) {
    return turn_pads(*list, order);
  }
  if (node.is("Tile") && list->size() == rank) {
    return Turn{.lists = {{1, picked(*list, inverse_of(order))}}, .result_order = order};
  }
  return node.is("Unsqueeze") ? turn_insertion(*list, rank) : std::nullopt;
}

}  // namespace graftwork::convert
