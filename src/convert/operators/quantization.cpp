#include <algorithm>
#include <cmath>

#include "convert/indexing.h"
#include "convert/rules.h"

namespace graftwork::convert {
namespace {

/// TensorFlow's kernels differ in this, and so in where they put a value that is half way.
enum class Scaling : uint8_t { ByDividing, ByReciprocal };

/// QuantizeLinear rounds halves to even and TensorFlow up, so this is plain arithmetic.
Expr fake_quantize(const Call& call, const Expr& low, const Expr& given_high, Scaling scaling) {
  const int64_t bits = call.integer("num_bits", 8);
  if (bits < 2 || bits > 16) {
    throw Error(ErrorCode::InvalidInput, "has a num_bits that is not from 2 to 16");
  }
  const double first_level = call.flag("narrow_range") ? 1 : 0;
  const double last_level = std::exp2(bits) - 1;

  // A range from 0 to 0 gives zeros, and must not be divided by.
  const Expr is_unset = equal(low, 0) & equal(given_high, 0);
  const Expr span = where(is_unset, 1, given_high - low);
  const Expr step = span / (last_level - first_level);
  const Expr reciprocal = (last_level - first_level) / span;

  // The range is shifted so that 0 is one of its levels.
  const Expr zero_level =
      round_half_up(minimum(maximum(first_level - low / step, first_level), last_level));
  const Expr lowest = (first_level - zero_level) * step;
  const Expr highest = where(is_unset, 0, (last_level - zero_level) * step);
  const Expr steps_below_zero = op("Floor", {0.5 - lowest * reciprocal});

  const Expr above_lowest = maximum(minimum(call[0], highest), lowest) - lowest;
  const Expr steps =
      scaling == Scaling::ByDividing ? above_lowest / step : above_lowest * reciprocal;
  return op("Floor", {steps - steps_below_zero + 0.5}) * step;
}

Results with_range_in_attributes(const Call& call) {
  return fake_quantize(call, call[0].like(call.number("min", -6)),
                       call[0].like(call.number("max", 6)), Scaling::ByReciprocal);
}

Rule with_range_in_inputs(Scaling scaling) {
  return [scaling](const Call& call) { return fake_quantize(call, call[1], call[2], scaling); };
}

/// The given range, or else the tensor's own; for each channel if there is an axis.
Exprs symmetric_range(const Call& call) {
  const Expr& x = call[0];
  const int64_t axis = call.integer("axis", -1);
  Integers others = axes_between(0, x.rank());
  std::erase(others, axis);
  if (!call.flag("range_given", call.node.op.type.ends_with("V3"))) {
    return {reduce("ReduceMin", x, others, true), reduce("ReduceMax", x, others, true)};
  }
  return axis == -1 || others.empty()
             ? Exprs{call[1], call[2]}
             : Exprs{unsqueeze(call[1], others), unsqueeze(call[2], others)};
}

/// One scale serves both ends of the range, so the end that needs the larger step decides.
Results quantize_and_dequantize(const Call& call) {
  const int64_t bits = call.inputs.size() > 3 ? call[3].integer() : call.integer("num_bits", 8);
  const bool is_signed = call.flag("signed_input", true);
  const double last = std::exp2(is_signed ? bits - 1 : bits) - 1;
  const double first = is_signed ? -last - (call.flag("narrow_range") ? 0 : 1) : 0;
  const Exprs range = symmetric_range(call);
  const auto scale_of = [](double level, const Expr& end) {
    return where(end * level > 0, level / end, largest_value(end.dtype()));
  };
  const Expr low_scale = scale_of(first, range[0]);
  const Expr high_scale = scale_of(last, range[1]);
  const Expr is_by_low = low_scale < high_scale;
  const Expr step = where(is_by_low, range[0] / first, range[1] / last);
  const Expr low = where(is_by_low, range[0], step * first);
  const Expr high = where(is_by_low, step * last, range[1]);
  const bool clamps = call.flag("range_given", call.node.op.type.ends_with("V3"));
  const Expr levels =
      (clamps ? maximum(minimum(call[0], high), low) : call[0]) * minimum(low_scale, high_scale);
  return (call.text("round_mode") == "HALF_UP" ? op("Floor", {levels + 0.5})
                                               : op("Round", {levels})) *
         step;
}

}  // namespace

Family quantization() {
  return {"Fake quantization",
          {
              {"FakeQuantWithMinMaxArgs", with_range_in_attributes},
              {"FakeQuantWithMinMaxVars", with_range_in_inputs(Scaling::ByDividing)},
              {"FakeQuantWithMinMaxVarsPerChannel", with_range_in_inputs(Scaling::ByReciprocal)},
              {"QuantizeAndDequantizeV2", quantize_and_dequantize},
              {"QuantizeAndDequantizeV3", quantize_and_dequantize},
              {"QuantizeAndDequantizeV4", quantize_and_dequantize},
          }};
}

}  // namespace graftwork::convert
