#include "runtime/integer_inputs.h"

#include <algorithm>
#include <initializer_list>
#include <unordered_set>

namespace graftwork {
namespace {

constexpr int64_t kLoopTrips = 3;  // Enough for a carried value to matter.

bool is_one_of(const Node& node, std::initializer_list<std::string_view> types) {
  return std::ranges::any_of(types, [&](std::string_view type) { return node.is(type); });
}

bool is_fused(const Node& node, std::string_view type) {
  return node.op.domain == "com.microsoft" && node.op.type == type;
}

bool rearranges(const Node& node) {
  return is_one_of(node, {"Identity", "Cast", "CastLike", "Reshape", "Flatten", "Squeeze",
                          "Unsqueeze", "Slice", "Expand", "Transpose", "Tile", "Split", "Gather"});
}

bool passes_values_on(const Use& use) {
  const Node& node = *use.node;
  return is_one_of(node, {"Concat", "Min", "Max"}) || (node.is("Where") && use.slot != 0) ||
         (use.slot == 0 &&
          (rearranges(node) || is_one_of(node, {"ReduceMax", "ReduceMin", "Clip"})));
}

std::optional<int64_t> size_of_axis(const Value* value, int64_t axis, const Inference& types) {
  const auto& shape = types.fact(value).type.shape;
  if (!shape) {
    return std::nullopt;
  }
  axis += axis < 0 ? std::ssize(*shape) : 0;
  return axis >= 0 && axis < std::ssize(*shape) ? (*shape)[axis].size : std::nullopt;
}

/// The length of the axis that a use indexes; 1 if it is not known, since 0 is then the safe index.
std::optional<int64_t> indexed_length(const Use& use, const Inference& types) {
  const Node& node = *use.node;
  const auto along = [&](size_t slot, int64_t axis) {
    return size_of_axis(node.input(slot), axis, types).value_or(1);
  };
  if (is_fused(node, "EmbedLayerNormalization") && use.slot < 2) {
    return along(use.slot == 0 ? 2 : 4, 0);
  }
  if (use.slot != 1) {
    return std::nullopt;
  }
  if (is_fused(node, "GatherBlockQuantized")) {
    return along(0, node.attribute_or<int64_t>("gather_axis", 0));
  }
  if (is_one_of(node, {"Gather", "GatherElements", "ScatterElements"})) {
    return along(0, node.attribute_or<int64_t>("axis", 0));
  }
  if (is_one_of(node, {"SoftmaxCrossEntropyLoss", "NegativeLogLikelihoodLoss"})) {
    return along(0, 1);
  }
  return is_one_of(node, {"GatherND", "ScatterND"}) ? std::optional(1) : std::nullopt;
}

bool needs_positive(const Use& use) {
  const Node& node = *use.node;
  return (use.slot == 1 && is_one_of(node, {"Div", "Mod", "Reshape", "Expand", "Tile", "TopK"})) ||
         node.is("ConstantOfShape") || (use.slot == 2 && node.is("Range"));
}

/// The Range or the constant list that a value is a view of; null if it is neither.
const Value* positions_behind(const Value* value, const Inference& types) {
  while (value != nullptr && value->producer() != nullptr && rearranges(*value->producer())) {
    value = value->producer()->input(0);
  }
  const std::optional<Tensor>& constant = types.fact(value).constant;
  const Node* const producer = value != nullptr ? value->producer() : nullptr;
  const bool counts = producer != nullptr && is_one_of(*producer, {"Range", "CumSum"});
  return counts || (constant && is_integer(constant->dtype()) && constant->element_count() > 1)
             ? value
             : nullptr;
}

struct Sequence {
  std::optional<int64_t> size;
};

/// The sequence whose length a use gives, if it gives one.
std::optional<Sequence> sequence_measured_by(const Use& use, const Inference& types) {
  const Node& node = *use.node;
  const auto along = [&](size_t slot, int64_t axis) {
    return Sequence{size_of_axis(node.input(slot), axis, types)};
  };
  if (use.slot == 4 && is_one_of(node, {"LSTM", "GRU", "RNN"})) {
    return along(0, node.attribute_or<int64_t>("layout", 0));
  }
  if (use.slot == 1 && node.is("ReverseSequence")) {
    return along(0, node.attribute_or<int64_t>("time_axis", 0));
  }
  if (use.slot == 6 && node.is("Attention")) {
    return along(1, -2);
  }
  if (use.slot == 0 && node.is("Loop")) {
    return Sequence{kLoopTrips};
  }
  if (is_one_of(node, {"Less", "LessOrEqual", "Greater", "GreaterOrEqual"})) {
    const Value* const positions = positions_behind(node.input(use.slot == 0 ? 1 : 0), types);
    const std::optional<Tensor>& constant = types.fact(positions).constant;
    if (constant) {
      return Sequence{static_cast<int64_t>(constant->element_count())};
    }
    return positions != nullptr ? std::optional(Sequence()) : std::nullopt;
  }
  const bool is_an_end = (use.slot == 1 && node.is("Range")) || (use.slot == 2 && node.is("Slice"));
  return is_an_end ? std::optional(Sequence()) : std::nullopt;
}

/// The other operand of a node of that type, if it is one constant integer.
std::optional<double> constant_beside(const Use& use, std::string_view type,
                                      const Inference& types) {
  const auto& other = types.fact(use.node->input(use.slot == 0 ? 1 : 0)).constant;
  if (!use.node->is(type) || !other || other->element_count() != 1 || !is_integer(other->dtype())) {
    return std::nullopt;
  }
  return other->leading_numbers(1).front();
}

/// A value that is computed from the input.
struct Derived {
  const Value* value = nullptr;

  /// What has been added to the input. Nothing after other arithmetic, as for a subsampled length.
  std::optional<double> offset;
};

void note_use(const Use& use, std::optional<double> offset, const Inference& types,
              IntegerUses& uses) {
  const std::optional<Sequence> sequence = sequence_measured_by(use, types);
  uses.is_length = uses.is_length || sequence;
  if (!offset) {
    return;
  }
  if (sequence && sequence->size) {
    const int64_t longest = *sequence->size - static_cast<int64_t>(*offset);
    uses.longest = std::min(uses.longest.value_or(longest), longest);
  }
  if (const std::optional<int64_t> length = indexed_length(use, types)) {
    const double last = static_cast<double>(*length) - 1 - *offset;
    uses.last_index = std::min(uses.last_index.value_or(last), last);
  }
  if (const std::optional<double> sought = constant_beside(use, "Equal", types)) {
    uses.special_value = *sought - *offset;
  }
  uses.must_be_positive = uses.must_be_positive || needs_positive(use);
}

bool is_scalar_arithmetic(const Use& use, const Inference& types) {
  const Node& node = *use.node;
  const auto& other = types.fact(node.input(use.slot == 0 ? 1 : 0)).constant;
  return is_one_of(node, {"Floor", "Ceil"}) ||
         (is_one_of(node, {"Add", "Sub", "Mul", "Div"}) && other && other->element_count() == 1);
}

}  // namespace

IntegerUses find_integer_uses(const Value& input, const Inference& types) {
  IntegerUses uses;
  std::unordered_set<const Value*> seen = {&input, nullptr};
  std::vector<Derived> pending = {{&input, 0}};
  while (!pending.empty()) {
    const auto [value, offset] = pending.back();
    pending.pop_back();
    for (const Use& use : value->uses()) {
      note_use(use, offset, types, uses);
      // Positions may start after a padding index.
      const std::optional<double> added =
          passes_values_on(use) ? 0 : constant_beside(use, "Add", types);
      if (!added && !is_scalar_arithmetic(use, types)) {
        continue;
      }
      for (const Value* const output : use.node->outputs()) {
        if (seen.insert(output).second) {
          pending.push_back(
              {output, offset && added ? std::optional(*offset + *added) : std::nullopt});
        }
      }
    }
  }
  return uses;
}

}  // namespace graftwork
