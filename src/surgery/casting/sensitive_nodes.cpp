#include "surgery/casting/sensitive_nodes.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <unordered_set>

#include "graftwork/graph/edit.h"
#include "surgery/casting/range_rules.h"

namespace graftwork::casting {
namespace {

constexpr std::string_view kOverflows = "may overflow";
constexpr std::string_view kUnderflows = "may underflow";
constexpr std::string_view kCounts = "computes a position or a size";
constexpr std::string_view kFine = "needs the last bits of a value";
constexpr std::string_view kOffsets = "adds or removes a large offset";

// Beside an offset this many times its spread, a value keeps under eight bits in float16.
constexpr double kLargeOffset = 8;

// bfloat16 rounds whatever is nearer to 1 than this to 1, or to a neighbour.
constexpr double kNearOne = 0x1p-7;

/// Whether it is a limit such as 1 - 1e-7, which is there to keep a value away from 1.
bool hides_an_epsilon(const Range& range) {
  const double gap = std::abs(1 - range.magnitude());
  return range.is_constant() && range.low == range.high && gap > 0 && gap < kNearOne;
}

bool compares(const Node& node) {
  return is_one_of(node, {"Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"});
}

/// Whether it sums, squares or exponentiates inside, whatever the size of its result.
bool accumulates(const Node& node) {
  return is_one_of(node, {"ReduceSum", "ReduceMean", "ReduceProd", "ReduceSumSquare", "ReduceL1",
                          "ReduceL2", "ReduceLogSum", "ReduceLogSumExp", "CumSum", "CumProd"}) ||
         is_one_of(node, {"LogCumSumExp", "Softplus", "LpPool", "GlobalLpPool", "LRN", "DFT",
                          "STFT", "Det", "Inverse", "Range", "NegativeLogLikelihoodLoss"});
}

/// As `accumulates`, and its result does not depend on the scale or the offset of its input.
bool normalizes(const Node& node) {
  return is_one_of(node, {"Softmax", "LogSoftmax", "SoftmaxCrossEntropyLoss", "LayerNormalization",
                          "RMSNormalization", "GroupNormalization", "InstanceNormalization",
                          "BatchNormalization", "LpNormalization", "MeanVarianceNormalization"});
}

/// Goes forwards to find the nodes that read or write a value out of range, and backwards from the
/// nodes that magnify a small error in an operand.
class SensitivitySearch {
 public:
  SensitivitySearch(const TypedModel& types, const RangeAnalysis* ranges)
      : types_(&types), ranges_(ranges) {}

  Sensitivity run() && {
    for (const Node* const node : types_->nodes()) {
      note_formula(*node);
      if (ranges_ != nullptr) {
        check_ranges(*node);
      }
    }
    for (const Node* const node : std::views::reverse(types_->nodes())) {
      pass_on_demands(*node);
      demand_coordinates(*node);
      if (ranges_ != nullptr) {
        demand_exact_positions(*node);
        demand_small_values(*node);
        demand_fine_limits(*node);
        demand_offsets(*node);
      }
    }
    return {std::move(reasons_), std::move(demands_)};
  }

 private:
  bool is_single(const Value* value) const { return types_->dtype_of(value) == DType::Float32; }

  /// Whether no trained layer comes before the value.
  bool is_formula(const Value* value) const { return !learned_.contains(value->producer()); }

  /// A product of positions and frequencies is no trained layer.
  bool is_trained(const Node& node) const {
    return is_layer(node) &&
           (ranges_ == nullptr || std::ranges::any_of(node.inputs(), [&](const Value* input) {
              return is_single(input) && ranges_->of(input).degree != 0;
            }));
  }

  void note_formula(const Node& node) {
    if (is_trained(node) || std::ranges::any_of(node.inputs(), [&](const Value* input) {
          return is_single(input) && !is_formula(input);
        })) {
      learned_.insert(&node);
    }
  }

  void check_ranges(const Node& node) {
    if (accumulates(node) || normalizes(node) ||
        (is_quantization(node.op) && bits_of(types_->dtype_of(node.input(0))) > 8 &&
         is_integer(types_->dtype_of(node.input(0))))) {
      reasons_.emplace(&node, kOverflows);
    }
    if (is_one_of(node, {"Shape", "Size"})) {
      return;
    }
    for (const auto& [side, slot, value] : ports_of(node)) {
      const Range& range = ranges_->of(value);
      const bool is_unfit =
          side == Side::Input && is_layer(node) ? is_unfit_for_layer(range, slot) : !range.fits();
      if (is_unfit && is_single(value)) {
        reasons_.emplace(&node, range.vanishes() ? kUnderflows : kOverflows);
      }
    }
  }

  void demand(const Value* value, std::string_view reason) {
    if (is_single(value)) {
      demands_.emplace(value, reason);
    }
  }

  void keep_with_inputs(const Node& node, std::string_view reason) {
    reasons_.emplace(&node, reason);
    for (const Value* const input : node.inputs()) {
      demand(input, reason);
    }
  }

  /// Whether half precision is enough for the operands, even if the result must be float32.
  bool ends_demand(const Node& node, std::string_view reason) const {
    if (normalizes(node) || ranges_ == nullptr) {
      return normalizes(node);
    }
    const Range& result = ranges_->of(node.output(0));
    const bool squares = result.degree > 1 && ranges_->of(node.input(0)).degree <= 1 &&
                         is_one_of(node, {"Pow", "Mul", "ReduceSumSquare", "Exp"});
    const bool divides_by_norm = node.is("Div") && ranges_->of(node.input(1)).is_statistic &&
                                 ranges_->of(node.input(1)).degree > 0;
    return divides_by_norm || (reason == kUnderflows && (squares || node.is("ReduceL2")));
  }

  void pass_on_demands(const Node& node) {
    for (size_t slot = 0; slot < node.outputs().size(); ++slot) {
      const auto found = demands_.find(node.output(slot));
      if (found == demands_.end() || is_trained(node) || reads_weight(node)) {
        continue;
      }
      const std::string_view reason = found->second;
      for (const Graph* const subgraph : subgraphs_of(node)) {
        demand(subgraph->results().input(slot + (node.is("Loop") ? 1 : 0)), reason);
      }
      if (ends_demand(node, reason)) {
        reasons_.emplace(&node, reason);
      } else {
        keep_with_inputs(node, reason);
      }
    }
  }

  /// As the Gather of an embedding does.
  bool reads_weight(const Node& node) const {
    return ranges_ != nullptr && node.is("Gather") && is_weight(node.input(0), *types_, *ranges_);
  }

  void demand_coordinates(const Node& node) {
    for (size_t slot = 0; slot < node.inputs().size(); ++slot) {
      const Value* const input = node.input(slot);
      if (is_single(input) && is_coordinate(node, slot) &&
          (ranges_ != nullptr || is_formula(input))) {
        demand(input, kCounts);
      }
    }
  }

  /// Half precision cannot count past 2048, or 256, and a position that is off shows here.
  void demand_exact_positions(const Node& node) {
    const auto is_position = [&](const Value* value) {
      return is_single(value) && value->producer() != nullptr &&
             (is_formula(value) || ranges_->of(value).may_overflow());
    };
    const auto is_count = [&](const Value* value) {
      return is_position(value) && ranges_->of(value).degree == 0;
    };
    const bool rounds =
        is_one_of(node, {"Floor", "Ceil", "Round", "Range", "Mod"}) ||
        (is_one_of(node, {"Cast", "CastLike"}) && is_integer(types_->dtype_of(node.output(0))));
    const bool waves = is_one_of(node, {"Sin", "Cos", "Tan"}) && is_position(node.input(0));
    if (rounds || waves || (compares(node) && std::ranges::any_of(node.inputs(), is_count))) {
      keep_with_inputs(node, kCounts);
    }
  }

  /// A divisor that underflows gives infinity, and so does the operand of a logarithm.
  void demand_small_values(const Node& node) {
    const bool inverts = is_one_of(node, {"Log", "Reciprocal"}) ||
                         (node.is("Pow") && ranges_->of(node.input(1)).low < 0);
    if (!inverts && !node.is("Div")) {
      return;
    }
    const Value* const operand = node.input(inverts ? 0 : 1);
    const Range& range = ranges_->of(operand);
    if (range.least_magnitude() >= kSmallestNormalFloat16 && !range.is_statistic) {
      return;
    }
    if (range.is_statistic || inverts) {
      reasons_.emplace(&node, kUnderflows);
      demand(operand, kUnderflows);
    } else {
      keep_with_inputs(node, kUnderflows);  // Both may be tiny, as for the phase of silence.
    }
  }

  /// A limit that is tiny, or nearly 1, needs the operand's last bits. So do the inverse functions,
  /// which are steepest at 1.
  void demand_fine_limits(const Node& node) {
    const auto is_fine = [&](const Value* input) {
      const Range& range = ranges_->of(input);
      return is_single(input) && (hides_an_epsilon(range) ||
                                  (compares(node) && range.is_constant() && range.vanishes()));
    };
    const bool limits = compares(node) || is_one_of(node, {"Clip", "Min", "Max"});
    if (is_one_of(node, {"Acos", "Asin", "Acosh", "Atanh"}) ||
        (limits && std::ranges::any_of(node.inputs(), is_fine))) {
      keep_with_inputs(node, kFine);
    }
  }

  /// The size of a node's constant operand, or 0.
  double constant_operand(const Node& node) const {
    const auto constant = std::ranges::find_if(node.inputs(), [&](const Value* input) {
      return is_single(input) && ranges_->of(input).is_constant();
    });
    return constant != node.inputs().end() ? ranges_->of(*constant).magnitude() : 0;
  }

  /// The most by which a user of the value multiplies it, and at least 1.
  double gain_after(const Value& value) const {
    double gain = 1;
    for (const auto& [user, slot] : value.uses()) {
      const Range& divisor = ranges_->of(user->input(1));
      if (user->is("Div") && slot == 0 && divisor.is_constant() && divisor.least_magnitude() > 0) {
        gain = std::max(gain, 1 / divisor.least_magnitude());
      }
      gain = user->is("Mul") ? std::max(gain, constant_operand(*user)) : gain;
    }
    return gain;
  }

  /// Data that is standardized in the graph, such as a latitude, lies close to its mean. Rounding
  /// it before the mean is taken off, or after that is put back, leaves little of it.
  void demand_offsets(const Node& node) {
    const Value* const result = node.output(0);
    if (node.is("BatchNormalization") && is_formula(result)) {
      demand(node.input(0), kOffsets);
    }
    if (!is_one_of(node, {"Add", "Sub"}) || !is_single(result) || ranges_->of(result).degree == 0) {
      return;
    }
    const auto is_from_layer = [&](const Value* input) {
      return input->producer() != nullptr && is_layer(*input->producer());
    };
    if (is_formula(result) && constant_operand(node) * gain_after(*result) > kLargeOffset) {
      keep_with_inputs(node, kOffsets);
    } else if (is_graph_output(*result) && constant_operand(node) > kLargeOffset &&
               std::ranges::none_of(node.inputs(), is_from_layer)) {
      reasons_.emplace(&node, kOffsets);
    }
  }

  const TypedModel* types_;
  const RangeAnalysis* ranges_;
  std::unordered_set<const Node*> learned_;
  std::unordered_map<const Value*, std::string_view> demands_;
  Reasons reasons_;
};

}  // namespace

Sensitivity find_sensitive_nodes(const TypedModel& types, const RangeAnalysis* ranges) {
  return SensitivitySearch(types, ranges).run();
}

bool is_coordinate(const Node& node, size_t slot) {
  if (node.is("OneHot")) {
    return slot < 2;
  }
  return slot != 0 && is_one_of(node, {"Resize", "Upsample", "GridSample", "RoiAlign", "MaxRoiPool",
                                       "CropAndResize"});
}

}  // namespace graftwork::casting
