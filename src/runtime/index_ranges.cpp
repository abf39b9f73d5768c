#include "runtime/index_ranges.h"

#include <algorithm>
#include <array>
#include <limits>
#include <unordered_set>

namespace graftwork {
namespace {

constexpr double kUnbounded = std::numeric_limits<double>::infinity();

bool passes_values_on(const Use& use) {
  constexpr std::array kFromFirstInput = {"Identity",  "Cast",      "Reshape", "Flatten",
                                          "Squeeze",   "Unsqueeze", "Slice",   "Expand",
                                          "Transpose", "Tile",      "Split",   "Gather"};
  const auto is = [&](const char* type) { return use.node->is(type); };
  return is("Concat") || (is("Where") && use.slot != 0) ||
         (use.slot == 0 && std::ranges::any_of(kFromFirstInput, is));
}

/// The length of the axis that a use indexes; 1 if it is not known, since 0 is then the safe index.
std::optional<double> indexed_length(const Use& use, const Inference& types) {
  const Node& node = *use.node;
  const bool by_axis = node.is("Gather") || node.is("GatherElements") || node.is("ScatterElements");
  const bool by_class = node.is("SoftmaxCrossEntropyLoss") || node.is("NegativeLogLikelihoodLoss");
  if (use.slot != 1 || !(by_axis || by_class || node.is("GatherND") || node.is("ScatterND"))) {
    return std::nullopt;
  }
  const auto& shape = types.fact(node.input(0)).type.shape;
  int64_t axis = by_class ? 1 : node.attribute_or<int64_t>("axis", 0);
  axis += axis < 0 && shape ? std::ssize(*shape) : 0;
  if (!(by_axis || by_class) || !shape || axis < 0 || axis >= std::ssize(*shape)) {
    return 1;
  }
  return static_cast<double>((*shape)[axis].size.value_or(1));
}

bool must_be_positive(const Use& use) {
  constexpr std::array kInSecondInput = {"Div", "Mod", "Reshape", "Expand", "Tile", "TopK"};
  const auto is = [&](const char* type) { return use.node->is(type); };
  return (use.slot == 1 && std::ranges::any_of(kInSecondInput, is)) || is("ConstantOfShape") ||
         (use.slot == 2 && is("Range")) ||
         (use.slot == 4 && (is("LSTM") || is("GRU") || is("RNN")));
}

/// What an Add of a constant adds, as for positions that start after a padding index.
std::optional<double> added_constant(const Use& use, const Inference& types) {
  const auto& other = types.fact(use.node->input(use.slot == 0 ? 1 : 0)).constant;
  if (!use.node->is("Add") || !other || other->element_count() != 1 ||
      !is_integer(other->dtype())) {
    return std::nullopt;
  }
  return other->leading_numbers(1).front();
}

}  // namespace

std::optional<ValueRange> safe_range(const Value& input, const Inference& types) {
  double highest = kUnbounded;
  bool is_positive = false;
  std::unordered_set<const Value*> seen = {&input, nullptr};
  std::vector<std::pair<const Value*, double>> pending = {{&input, 0}};
  while (!pending.empty()) {
    const auto [value, offset] = pending.back();
    pending.pop_back();
    for (const Use& use : value->uses()) {
      highest = std::min(highest, indexed_length(use, types).value_or(kUnbounded) - 1 - offset);
      is_positive = is_positive || must_be_positive(use);
      const std::optional<double> added = added_constant(use, types);
      if (!added && !passes_values_on(use)) {
        continue;
      }
      for (const Value* const output : use.node->outputs()) {
        if (seen.insert(output).second) {
          pending.emplace_back(output, offset + added.value_or(0));
        }
      }
    }
  }
  if (highest != kUnbounded) {
    return ValueRange{is_positive && highest >= 1 ? 1.0 : 0.0, std::max(highest, 0.0)};
  }
  return is_positive ? std::optional(ValueRange{1, 1}) : std::nullopt;
}

}  // namespace graftwork
