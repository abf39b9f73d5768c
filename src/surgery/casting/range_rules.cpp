#include "surgery/casting/range_rules.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <unordered_map>

#include "graftwork/graph/edit.h"

namespace graftwork::casting {
namespace {

using Rule = Range (*)(const Result&);
using RuleTable = std::unordered_map<std::string_view, Rule>;

// Stands for a size that is not fixed.
constexpr double kFreeSize = 0x1p20;

Range exactly(double value) { return Range().within(value, value); }

Range symmetric(const Range& range) { return hull(range, negative(range)); }

/// Part of a tensor is another tensor: the halves of a gated unit are no square.
Range renewed(Range range, const Result& result) {
  range.origin = result.usual.origin;
  return range;
}

/// How many elements of the first input go into one of the result, at most.
double count_reduced(const Result& result) {
  const auto count = [&](const Value* value, double free_size) {
    double elements = 1;
    const auto& shape = result.types.fact(value).type.shape;
    for (const Dimension& axis : shape.value_or(std::vector<Dimension>(1))) {
      elements *= axis.is_fixed() ? static_cast<double>(axis.size.value_or(1)) : free_size;
    }
    return std::clamp(elements, 1.0, kLargestFloat16 * kFreeSize);
  };
  const Value* const input = result.node.input(0);
  if (!result.node.op.type.starts_with("Reduce") ||
      !result.types.fact(result.node.output(0)).type.shape) {
    return count(input, kFreeSize);
  }
  // Free axes that stay cancel out.
  const Value* const output = result.node.output(0);
  const bool reduces_free_axis =
      count(input, 2) / count(input, 1) > count(output, 2) / count(output, 1);
  return std::max(count(input, 1) / count(output, 1), 1.0) * (reduces_free_axis ? kFreeSize : 1);
}

/// For an operator that has no rule: it passes on whatever is too large.
Range by_default(const Result& result) {
  Range range = result.usual;
  if (range.degree == 0) {
    return range;
  }
  range.origin = result.node.inputs().size() == 1 && !result.input(0).is_constant()
                     ? result.input(0).origin
                     : range.origin;
  for (const Value* const input : result.node.inputs()) {
    if (!is_integer(result.types.dtype_of(input)) && result.ranges.of(input).may_overflow()) {
      range = hull(range, symmetric(result.ranges.of(input)));
    }
  }
  return range;
}

template <Range (*kOperation)(const Range&)>
Range unary(const Result& result) {
  return kOperation(result.input(0));
}

template <Range (*kOperation)(const Range&, const Range&)>
Range folded(const Result& result) {
  Range range = result.input(0);
  for (size_t slot = 1; slot < result.node.inputs().size(); ++slot) {
    range = kOperation(range, result.input(slot));
  }
  return range;
}

Range viewed(const Result& result) { return result.slot == 0 ? result.input(0) : result.usual; }

Range selected(const Result& result) {
  const Range& data = result.input(0);
  if (result.slot != 0 && !result.node.is("Split")) {
    return result.usual;
  }
  if (std::ranges::all_of(result.node.inputs(), [&](const Value* input) {
        return result.ranges.of(input).is_constant();
      })) {
    return data;
  }
  // Rows of an embedding table are activations.
  return renewed(data.is_constant() && data.degree != 0 ? hull(data, result.usual) : data, result);
}

Range converted(const Result& result) {
  const Range& usual = result.usual;
  if (result.types.dtype_of(result.node.input(0)) == DType::String) {
    return Range::open(usual.origin);
  }
  const bool is_narrow_integer = usual.degree == 0 && !usual.is_unknown_integer;
  const bool is_truncated = usual.degree == 0 && result.input(0).degree != 0;
  return is_narrow_integer || is_truncated ? usual : result.input(0);
}

Range clipped(const Result& result) {
  const Node& node = result.node;
  Range range = result.input(0);
  const auto limit = [&](size_t slot, const char* name, double sign) -> std::optional<Range> {
    if (node.attribute(name) != nullptr) {
      return exactly(node.attribute_or(name, 0.0F));
    }
    // An infinite limit has no finite elements, and is no limit.
    const std::optional<Tensor>& fixed = result.types.fact(node.input(slot)).constant;
    const bool is_infinite = fixed && is_real(fixed->dtype()) &&
                             fixed->leading_numbers(1) == std::vector{sign * INFINITY};
    return node.input(slot) == nullptr || is_infinite ? std::nullopt
                                                      : std::optional(result.input(slot));
  };
  const std::optional<Range> low = limit(1, "min", -1);
  const std::optional<Range> high = limit(2, "max", 1);
  if (low && high && low->degree == 0 && high->degree == 0 && range.degree != 0 &&
      !hull(*low, *high).may_overflow()) {
    return range.bounded(low->low, high->high);
  }
  range = low ? maximum(range, *low) : range;
  return high && !high->may_overflow() ? minimum(range, *high) : range;
}

Range raised(const Result& result) {
  const Range& base = result.input(0);
  const Range& exponent = result.input(1);
  if (exponent.degree == 0 && exponent.low == exponent.high) {
    return power(base, exponent.low);
  }
  if (exponent.degree == 0 && base.degree != 0) {
    return symmetric(hull(power(base, exponent.low), power(base, exponent.high)));
  }
  const Range size = exponential(product(logarithm(absolute(base)), exponent));
  return base.low < 0 ? symmetric(size) : size;
}

Range summed(const Result& result) { return accumulated(result.input(0), count_reduced(result)); }

Range summed_squares(const Result& result) {
  return accumulated(power(result.input(0), 2), count_reduced(result));
}

Range multiplied_up(const Result& result) {
  const Range& factor = result.input(0);
  const double count = count_reduced(result);
  const Range size = power(absolute(factor), count);
  return factor.low < 0 ? symmetric(size) : hull(size, factor);
}

Range scattered(const Result& result) {
  const Range both = hull(result.input(0), result.input(2));
  const auto reduction = result.node.attribute_or<std::string>("reduction", "none");
  if (reduction == "mul") {
    return symmetric(power(both, kFreeSize));
  }
  return reduction == "add" ? hull(both, Range::open(result.usual.origin)) : both;
}

Range transformed(const Result& result) {
  const Range& length = result.input(3);
  const bool has_frames = result.node.is("STFT") && length.is_constant() && length.low > 0;
  Range range = accumulated(symmetric(result.input(0)),
                            has_frames ? length.high : std::min(count_reduced(result), kFreeSize));
  range.is_statistic = false;
  return range;
}

Range through_layer(const Result& result) {
  const Node& node = result.node;
  const Range& left = result.input(0);
  const Range& right = result.input(1);
  Range range = result.usual;
  if (is_unfit_for_layer(left, 0) || is_unfit_for_layer(right, 1) ||
      (left.origin == right.origin && left.degree > 0 && !left.is_constant())) {
    range = renewed(symmetric(node.input(1) != nullptr ? product(left, right) : left), result);
    range = range.vanishes() ? range : hull(range, result.usual);
  }
  for (size_t slot = 2; slot < node.inputs().size(); ++slot) {
    if (result.types.dtype_of(node.input(slot)) == DType::Float32 &&
        is_unfit_for_layer(result.input(slot), slot)) {
      range = hull(range, result.input(slot));
    }
  }
  // Training has fitted a weight to the size of its input, whatever that is.
  const bool is_trained = std::ranges::any_of(node.inputs(), [&](const Value* input) {
    return is_weight(input, result.types, result.ranges);
  });
  return is_trained && !range.fits() ? Range::open(result.usual.origin) : range;
}

Range from_subgraphs(const Result& result) {
  std::optional<Range> range;
  const bool is_loop = result.node.is("Loop");
  for (const Graph* const graph : subgraphs_of(result.node)) {
    const Range& given = result.ranges.of(graph->results().input(result.slot + (is_loop ? 1 : 0)));
    range = range ? hull(*range, given) : given;
  }
  // A loop that never runs gives its inputs.
  const Range& first = result.input(result.slot + 2);
  range = is_loop && range ? hull(*range, first) : range;
  return renewed(range.value_or(result.usual), result);
}

void add_rules(RuleTable& table, std::initializer_list<std::string_view> types, Rule rule) {
  for (const std::string_view type : types) {
    table.emplace(type, rule);
  }
}

void add_data_movement(RuleTable& table) {
  add_rules(table,
            {"Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Expand",
             "Tile", "Dropout", "DepthToSpace", "SpaceToDepth", "ReverseSequence", "Resize",
             "Upsample", "MaxPool", "AveragePool", "GlobalMaxPool", "GlobalAveragePool"},
            viewed);
  add_rules(table,
            {"Slice", "Split", "Gather", "GatherElements", "GatherND", "Compress", "TopK", "Unique",
             "SequenceAt", "SplitToSequence", "ConcatFromSequence"},
            selected);
  add_rules(table, {"Cast", "CastLike"}, converted);
  add_rules(table, {"Concat", "Mean", "SequenceConstruct"}, folded<hull>);
  add_rules(table, {"Scatter", "ScatterElements", "ScatterND"}, scattered);
  add_rules(table, {"If", "Loop", "Scan"}, from_subgraphs);
  table["Where"] = [](const Result& r) {
    const Range both = hull(r.input(1), r.input(2));
    return both.is_constant() && !r.input(0).is_constant() ? renewed(both, r) : both;
  };
  table["Trilu"] = [](const Result& r) { return hull(r.input(0), Range()); };
  table["OneHot"] = [](const Result& r) { return renewed(r.input(2), r); };
  table["Pad"] = [](const Result& r) {
    return hull(r.input(0), sum(r.input(2), exactly(r.node.attribute_or("value", 0.0F))));
  };
  table["ConstantOfShape"] = [](const Result& r) {
    const Tensor fill = r.node.attribute_or("value", Constant()).tensor;
    const std::vector<double> numbers =
        fill.is_readable() && is_real(fill.dtype()) ? fill.leading_numbers(1) : std::vector{0.0};
    return exactly(!numbers.empty() && std::isfinite(numbers.front()) ? numbers.front() : 0);
  };
  add_rules(table, {"Shape", "Size"}, [](const Result& r) {
    return Range{.low = 1, .high = kFreeSize, .origin = r.usual.origin, .is_statistic = true};
  });
  table["Range"] = [](const Result& r) {
    Range range = hull(r.input(0), r.input(1));
    range.is_statistic = false;
    return range;
  };
}

void add_arithmetic(RuleTable& table) {
  add_rules(table, {"Add", "Sum"}, folded<sum>);
  table["Sub"] = [](const Result& r) { return sum(r.input(0), negative(r.input(1))); };
  table["Mul"] = folded<product>;
  table["Div"] = folded<quotient>;
  table["Max"] = folded<maximum>;
  table["Min"] = folded<minimum>;
  table["Neg"] = unary<negative>;
  table["Abs"] = unary<absolute>;
  table["Reciprocal"] = unary<reciprocal>;
  table["Exp"] = unary<exponential>;
  add_rules(table, {"Log", "Log1p", "ReduceLogSum"}, unary<logarithm>);
  table["Pow"] = raised;
  table["Clip"] = clipped;
  table["Sqrt"] = [](const Result& r) { return power(r.input(0), 0.5); };
  table["Relu"] = [](const Result& r) { return maximum(r.input(0), Range()); };
  table["Mod"] = [](const Result& r) { return renewed(symmetric(r.input(1)), r); };
  table["Tan"] = [](const Result& r) { return Range::open(r.usual.origin); };
  add_rules(table, {"Floor", "Ceil", "Round"}, [](const Result& r) {
    return r.input(0).within(std::floor(r.input(0).low), std::ceil(r.input(0).high));
  });
  add_rules(table, {"Sinh", "Cosh", "Expm1"},
            [](const Result& r) { return symmetric(exponential(absolute(r.input(0)))); });
  add_rules(table, {"Sigmoid", "HardSigmoid", "Softmax", "Hardmax"},
            [](const Result& r) { return r.usual.bounded(0, 1); });
  add_rules(table, {"Tanh", "Erf", "Sin", "Cos", "Sign", "Softsign", "LpNormalization"},
            [](const Result& r) { return r.usual.bounded(-1, 1); });
  add_rules(table, {"Asin", "Acos", "Atan"},
            [](const Result& r) { return r.usual.bounded(-std::numbers::pi, std::numbers::pi); });
}

void add_reductions(RuleTable& table) {
  add_rules(table, {"ReduceSum", "CumSum"}, summed);
  add_rules(table, {"ReduceProd", "CumProd", "Det"}, multiplied_up);
  add_rules(table, {"ReduceMean", "ReduceMax", "ReduceMin"},
            [](const Result& r) { return accumulated(r.input(0), 1); });
  add_rules(table, {"DFT", "STFT"}, transformed);
  table["ReduceL1"] = [](const Result& r) { return absolute(summed(r)); };
  table["ReduceSumSquare"] = summed_squares;
  table["ReduceL2"] = [](const Result& r) { return power(summed_squares(r), 0.5); };
}

void add_layers(RuleTable& table) {
  add_rules(table,
            {"MatMul", "Gemm", "Einsum", "Conv", "ConvTranspose", "DeformConv", "GroupedMatMul",
             "FusedMatMul", "FusedGemm", "FusedConv", "NhwcConv", "GemmFastGelu", "MatMulNBits",
             "MatMulBnb4", "MoE", "QMoE", "CausalConvWithState"},
            through_layer);
  add_rules(
      table,
      {"LayerNormalization", "RMSNormalization", "GroupNormalization", "InstanceNormalization",
       "BatchNormalization", "MeanVarianceNormalization", "SimplifiedLayerNormalization",
       "GroupNorm", "RNN", "GRU", "LSTM", "Attention", "MultiHeadAttention", "GroupQueryAttention"},
      [](const Result& r) { return r.usual; });
  // The last result of these is the sum that they normalize.
  add_rules(table, {"SkipLayerNormalization", "SkipSimplifiedLayerNormalization"},
            [](const Result& r) { return r.slot == 0 ? r.usual : by_default(r); });
  // An accumulator is far too large, and the scale that takes it back far too small.
  add_rules(table, {"MatMulInteger", "ConvInteger"},
            [](const Result& r) { return accumulated(Range::activation(r.usual.origin), 0x1p16); });
  table["DynamicQuantizeLinear"] = [](const Result& r) {
    const Range scale = {.high = 1e-9, .degree = -1, .is_statistic = true};
    return r.slot == 1 ? renewed(scale, r) : r.usual;
  };
  table["DequantizeLinear"] = [](const Result& r) {
    const DType stored = r.types.dtype_of(r.node.input(0));
    const double steps = is_real(stored) && bits_of(stored) <= 16 ? largest_value(stored) : 1;
    const Range range = product(r.input(1), exactly(steps));
    return range.degree == 0 && range.may_overflow() ? hull(symmetric(range), r.usual) : r.usual;
  };
}

Rule rule_for(const Node& node) {
  static const RuleTable table = [] {
    RuleTable rules;
    add_data_movement(rules);
    add_arithmetic(rules);
    add_reductions(rules);
    add_layers(rules);
    return rules;
  }();
  const auto found = table.find(node.op.type);
  return found != table.end() && is_one_of(node, {found->first}) ? found->second : by_default;
}

}  // namespace

Range range_of_result(const Result& result) { return rule_for(result.node)(result); }

bool is_layer(const Node& node) {
  return rule_for(node) == through_layer ||
         is_one_of(node, {"RNN", "GRU", "LSTM", "Attention", "MultiHeadAttention",
                          "GroupQueryAttention", "EmbedLayerNormalization"});
}

bool is_unfit_for_layer(const Range& input, size_t slot) {
  // A bias may vanish, as one before a normalization does in training. A factor may not.
  const bool is_factor = slot < 2;
  return (input.may_overflow() && !input.is_open) ||
         (is_factor &&
          (input.vanishes() || (input.is_constant() && input.magnitude() > kActivation)));
}

bool is_weight(const Value* value, const TypedModel& types, const RangeAnalysis& ranges) {
  const std::optional<Shape> shape = types.fact(value).type.fixed_shape();
  const bool is_dequantized = value != nullptr && value->producer() != nullptr &&
                              is_quantization(value->producer()->op) &&
                              ranges.of(value->producer()->input(0)).is_constant();
  double elements = 1;
  for (const int64_t size : shape.value_or(Shape())) {
    elements *= static_cast<double>(size);
  }
  return elements > kLargestFormulaConstant && (ranges.of(value).is_constant() || is_dequantized);
}

}  // namespace graftwork::casting
