// The revisions of the operators that compute, element by element or along axes.

#include <algorithm>

#include "internal/analysis/shapes.h"
#include "surgery/opsets/revisions.h"

namespace graftwork::opsets {
namespace {

using namespace rewrite;

void use_numpy_broadcasting(NodeForm& form) {
  if (form.attribute("axis") != nullptr) {
    throw unsupported("broadcasts along a stated axis");
  }
  form.remove("broadcast");
}

void refuse_broadcasting(NodeForm& form) {
  if (!std::ranges::all_of(form.inputs, [&](const Expr& each) {
        return are_equal(each.type().shape, form.input(0).type().shape);
      })) {
    throw unsupported("may broadcast its inputs");
  }
}

Expr larger_of(const Expr& left, const Expr& right) {
  return is_integer(left.dtype()) ? where(left > right, left, right) : maximum(left, right);
}

Expr smaller_of(const Expr& left, const Expr& right) {
  return is_integer(left.dtype()) ? where(left < right, left, right) : minimum(left, right);
}

void compare_integers_instead(NodeForm& form) {
  Expr result = form.input(0);
  if (is_integer(result.dtype())) {
    for (const Expr& other : std::span(form.inputs).subspan(1)) {
      result = form.type == "Max" ? larger_of(result, other) : smaller_of(result, other);
    }
    form.results = {result};
  }
}

void clip_in_two_steps(NodeForm& form) {
  const Expr x = form.input(0);
  const Expr raised = form.input(1).is_given() ? larger_of(x, form.input(1)) : x;
  form.results = {form.input(2).is_given() ? smaller_of(raised, form.input(2)) : raised};
}

constexpr std::array<std::pair<const char*, size_t>, 2> kClipBounds = {{{"min", 1}, {"max", 2}}};

void bounds_to_inputs(NodeForm& form) {
  for (const auto& [name, slot] : kClipBounds) {
    if (form.attribute(name) != nullptr) {
      form.set_input(slot, form.input(0).like(form.take(name, 0.0F)));
    }
  }
}

void bounds_to_attributes(NodeForm& form) {
  const auto is_computed = [&](size_t slot) {
    return form.input(slot).is_given() && !form.input(slot).constant();
  };
  const auto bounds_cross = [&] {
    return form.input(1).is_given() && form.input(2).is_given() &&
           form.input(1).number() > form.input(2).number();
  };
  if (is_computed(1) || is_computed(2) || form.input(0).dtype() == DType::Float64 ||
      bounds_cross()) {
    clip_in_two_steps(form);
    return;
  }
  for (const auto& [name, slot] : kClipBounds) {
    if (const Expr bound = form.take_input(slot); bound.is_given()) {
      form.set(name, static_cast<float>(bound.number()));
    }
  }
}

void give_exponent_the_type_of_base(NodeForm& form) {
  const DType base = form.input(0).dtype();
  const DType exponent = form.input(1).dtype();
  if (!form.input(0).is_float() || exponent == DType::Undefined || exponent == base) {
    return;
  }
  // Half precision would round the exponent.
  const DType wide = bits_of(base) < 32 ? DType::Float32 : base;
  form.inputs = {cast(form.input(0), wide), cast(form.input(1), wide)};
  form.finish = [=](const Expr& power) { return cast(power, base); };
}

void axes_to_input(NodeForm& form) { form.move_to_input("axes", 1); }

void axes_to_attribute(NodeForm& form) {
  form.move_to_attribute(1, "axes");
  if (form.take<int64_t>("noop_with_empty_axes", 0) == 0 || form.attribute("axes") != nullptr) {
    return;
  }
  // Some reductions still do something to each element, as they do along an axis of size 1.
  form.set_input(0, unsqueeze(form.input(0), {0}));
  form.set("axes", Integers{0});
  form.set("keepdims", int64_t{0});
}

bool is_last_axis(const Expr& x, int64_t axis) {
  return axis == -1 || (x.has_rank() && axis + 1 == x.rank());
}

/// It used to act on all the axes from its own on.
void softmax_on_one_axis(NodeForm& form) {
  const Expr x = form.input(0);
  const auto axis = form.get<int64_t>("axis", 1);
  form.set("axis", int64_t{-1});
  if (!is_last_axis(x, axis)) {
    form.set_input(0, op("Flatten", {x}, {{"axis", axis}}));
    form.finish = [x](const Expr& rows) { return reshape(rows, shape_of(x)); };
    form.loses_empty_tensors = form.crossing.to < 14 && !x.type().fixed_shape();
  }
}

void softmax_on_last_axis(NodeForm& form) {
  const auto axis = form.get<int64_t>("axis", -1);
  form.set("axis", int64_t{-1});
  if (!is_last_axis(form.input(0), axis)) {
    form.set_input(0, move_axis(form.input(0), axis, -1));
    form.finish = [axis](const Expr& result) { return move_axis(result, -1, axis); };
  }
}

void k_to_attribute(NodeForm& form) {
  form.move_to_attribute(1, "k");
  form.set("k", form.get("k", Integers()).at(0));
}

void require_one_scale(NodeForm& form) {
  if (!form.input(1).type().fixed_shape().value_or(Shape{0}).empty()) {
    throw unsupported("has a scale for each place along an axis");
  }
  form.remove("axis");
}

/// The type that the attribute names then comes from the zero point.
void output_type_from_zero_point(NodeForm& form) {
  const auto dtype = static_cast<DType>(form.take<int64_t>("output_dtype", 0));
  if (dtype != DType::Undefined && !form.input(2).is_given()) {
    const Expr zero = form.builder->scalar(0, dtype);
    const Expr scale = form.input(1);
    form.set_input(2, scale.rank() == 0 ? zero : expand(zero, shape_of(scale)));
  }
}

void require_type_of_scale(NodeForm& form) {
  for (const char* const name : {"precision", "output_dtype"}) {
    const bool is_of_result = form.type == "QuantizeLinear" && name[0] == 'o';
    if (!is_of_result && form.get<int64_t>(name, 0) != 0) {
      form.require_and_remove(name, static_cast<int64_t>(form.input(1).dtype()));
    }
  }
}

void refuse_floored_floats(NodeForm& form) {
  if (form.get<int64_t>("fmod", 0) == 0 && !is_integer(form.input(0).dtype())) {
    throw unsupported("has fmod=0 for floats");
  }
}

constexpr float kOldHammingAlpha = 25.0F / 46;

void state_old_window(NodeForm& form) {
  form.set("alpha", kOldHammingAlpha);
  form.set("beta", 1 - kOldHammingAlpha);
}

void require_old_window(NodeForm& form) {
  if (form.take("alpha", 0.0F) != kOldHammingAlpha ||
      form.take("beta", 0.0F) != 1 - kOldHammingAlpha) {
    throw unsupported("has other coefficients than 25/46 and 21/46");
  }
}

void dft_axis_to_attribute(NodeForm& form) {
  const Expr axis = form.take_input(2);
  form.set("axis", form.input(0).axis(axis.is_given() ? axis.integer() : -2));
}

}  // namespace

std::vector<Revision> revisions_of_arithmetic() {
  const OneOf quantizers = {"QuantizeLinear", "DequantizeLinear"};
  return {
      {7,
       {"Add", "Sub", "Mul", "Div", "Pow", "And", "Or", "Xor", "Equal", "Less", "Greater", "Gemm"},
       use_numpy_broadcasting},
      {8, {"Max", "Min", "Sum", "Mean"}, nullptr, refuse_broadcasting},
      {10, {"TopK"}, [](NodeForm& form) { form.move_to_input("k", 1); }, k_to_attribute},
      {11, {"TopK"}, nullptr, [](NodeForm& form) { form.remove("sorted"); }},
      {11, {"Clip"}, bounds_to_inputs, bounds_to_attributes},
      {12,
       {"Clip"},
       nullptr,
       [](NodeForm& form) {
         if (is_integer(form.input(0).dtype())) {
           clip_in_two_steps(form);
         }
       }},
      {12, {"Max", "Min"}, nullptr, compare_integers_instead},
      {12, {"Pow"}, nullptr, give_exponent_the_type_of_base},
      {13, {"ReduceSum"}, axes_to_input, axes_to_attribute},
      {13, {"Softmax", "LogSoftmax", "Hardmax"}, softmax_on_one_axis, softmax_on_last_axis},
      {13, quantizers, nullptr, require_one_scale},
      {18,
       {"ReduceL1", "ReduceL2", "ReduceLogSum", "ReduceLogSumExp", "ReduceMax", "ReduceMean",
        "ReduceMin", "ReduceProd", "ReduceSumSquare"},
       axes_to_input,
       axes_to_attribute},
      // These two attributes matter only for types that the earlier opset lacks.
      {19,
       {"Cast", "CastLike", "QuantizeLinear"},
       nullptr,
       [](NodeForm& form) { form.remove("saturate"); }},
      {24, {"Cast", "CastLike"}, nullptr, [](NodeForm& form) { form.remove("round_mode"); }},
      {20,
       {"DFT"},
       [](NodeForm& form) {
         form.set_input(2, form.input(0).scalar(form.take<int64_t>("axis", 1)));
       },
       dft_axis_to_attribute},
      {21, {"QuantizeLinear"}, nullptr, output_type_from_zero_point},
      {23, quantizers, nullptr, require_type_of_scale},
      {28, {"Mod"}, nullptr, refuse_floored_floats},
      {29, {"HammingWindow"}, state_old_window, require_old_window},
  };
}

}  // namespace graftwork::opsets
