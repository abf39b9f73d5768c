// The revisions of the operators that move elements.

#include <algorithm>
#include <cmath>

#include "internal/analysis/shapes.h"
#include "surgery/opsets/revisions.h"

namespace graftwork::opsets {
namespace {

using namespace rewrite;

void slice_bounds_to_inputs(NodeForm& form) {
  form.move_to_input("starts", 1);
  form.move_to_input("ends", 2);
  form.move_to_input("axes", 3);
}

void slice_bounds_to_attributes(NodeForm& form) {
  form.move_to_attribute(4, "steps");
  if (const Integers steps = form.take("steps", Integers());
      std::ranges::count(steps, 1) != std::ssize(steps)) {
    throw unsupported("slices with a step");
  }
  form.move_to_attribute(1, "starts");
  form.move_to_attribute(2, "ends");
  form.move_to_attribute(3, "axes");
}

void slice_axes_from_front(NodeForm& form) {
  if (const Expr given = form.input(3); given.is_given() && given.constant()) {
    Integers axes = given.integers();
    for (int64_t& axis : axes) {
      axis = axis < 0 ? form.input(0).axis(axis) : axis;
    }
    form.set_input(
        3, form.builder->constant(Tensor::from_numbers(
               given.dtype(), {std::ssize(axes)}, std::vector<double>(axes.begin(), axes.end()))));
  }
}

void pads_to_inputs(NodeForm& form) {
  form.move_to_input("pads", 1);
  if (const float value = form.take("value", 0.0F); value != 0) {
    form.set_input(2, form.input(0).like(value));
  }
}

void pads_to_attributes(NodeForm& form) {
  form.move_to_attribute(1, "pads");
  if (const Expr value = form.take_input(2); value.is_given()) {
    const auto number = static_cast<float>(value.number());
    if (number != value.number() && !std::isnan(number)) {
      throw unsupported("pads with a number that float32 cannot hold");
    }
    form.set("value", number);
  }
}

/// The pads of the other axes are a 0 that is put after the given ones.
void pad_every_axis(NodeForm& form) {
  const Expr given = form.take_input(3);
  if (!given.is_given()) {
    return;
  }
  const Expr x = form.input(0);
  const Integers axes = given.integers();
  Integers places(2 * x.rank(), 2 * std::ssize(axes));
  for (int64_t index = 0; index < std::ssize(axes); ++index) {
    places[x.axis(axes[index])] = index;
    places[x.axis(axes[index]) + x.rank()] = index + std::ssize(axes);
  }
  if (!form.input(1).constant()) {
    form.set_input(1, gather(concat({form.input(1), x.ints({0})}), x.ints(places)));
    return;
  }
  Integers pads = form.input(1).integers();
  pads.push_back(0);
  std::ranges::transform(places, places.begin(), [&](int64_t place) { return pads.at(place); });
  form.set_input(1, x.ints(places));
}

void refuse_wrapping(NodeForm& form) {
  if (form.get<std::string>("mode", "") == "wrap") {
    throw unsupported("has mode=wrap");
  }
}

/// ONNX Runtime refuses `num_outputs` on an empty axis, so sizes that are not fixed are computed.
void split_into_stated_parts(NodeForm& form) {
  if (form.input(1).is_given()) {
    return;
  }
  const Expr x = form.input(0);
  const int64_t parts = std::ssize(form.node->outputs());
  const auto axis = form.get<int64_t>("axis", 0);
  if (x.has_rank() && x.size(axis) > parts) {
    form.set("num_outputs", parts);
    return;
  }
  const Expr count = x.ints({parts});
  form.set_input(1, op("Expand", {gather(shape_of(x), x.ints({axis})) / count, count}));
}

/// With `num_outputs`, the last part may be smaller.
void split_into_sizes(NodeForm& form) {
  const auto parts = form.take<int64_t>("num_outputs", 0);
  if (parts <= 1) {
    return;
  }
  const Expr x = form.input(0);
  const auto axis = form.get<int64_t>("axis", 0);
  if (const std::optional<int64_t> whole = x.has_rank() ? x.size(axis) : std::nullopt) {
    Integers sizes(parts, (*whole + parts - 1) / parts);
    sizes.back() = *whole - (parts - 1) * sizes.front();
    form.set_input(1, x.ints(sizes));
    return;
  }
  const Expr whole = gather(shape_of(x), x.ints({axis}));
  const auto others = static_cast<double>(parts - 1);
  Exprs sizes(parts, (whole + others) / (others + 1));
  sizes.back() = whole - sizes.front() * others;
  form.set_input(1, concat(sizes));
}

void split_sizes_to_attribute(NodeForm& form) {
  const Expr sizes = form.input(1);
  if (!sizes.is_given() || sizes.constant()) {
    form.move_to_attribute(1, "split");
    return;
  }
  Expr start = sizes.ints({0});
  for (int64_t part = 0; part < std::ssize(form.node->outputs()); ++part) {
    const Expr end = start + gather(sizes, sizes.ints({part}));
    form.results.push_back(
        slice(form.input(0), {{form.get<int64_t>("axis", 0), start, end, sizes.ints({1})}}));
    start = end;
  }
}

void let_zero_copy_a_size(NodeForm& form) {
  if (form.take<int64_t>("allowzero", 0) == 0) {
    return;
  }
  if (form.input(1).constant()) {
    form.results = {reshape(form.input(0), form.input(1))};
    return;
  }
  using Dimensions = std::vector<Dimension>;
  const Dimensions sizes = form.input(0).type().shape.value_or(Dimensions());
  const Dimensions target =
      form.builder->fact(form.input(1).value()).elements.value_or(Dimensions(1));
  for (size_t axis = 0; axis < target.size(); ++axis) {
    const bool is_kept = axis < sizes.size() && are_equal(target[axis], sizes[axis]);
    form.loses_empty_tensors |= target[axis].size.value_or(0) == 0 && !is_kept;
  }
}

void slice_the_shape(NodeForm& form) {
  const auto start = form.take<int64_t>("start", 0);
  const auto end = form.take<int64_t>("end", INT64_MAX);
  if (start != 0 || end != INT64_MAX) {
    form.finish = [=](const Expr& shape) { return slice(shape, 0, start, end); };
  }
}

void refuse_reductions(const NodeForm& form, std::initializer_list<std::string_view> newer) {
  if (const auto reduction = form.get<std::string>("reduction", "");
      std::ranges::count(newer, reduction) != 0) {
    throw unsupported("has reduction=" + reduction);
  }
}

}  // namespace

std::vector<Revision> revisions_of_views() {
  const OneOf scatters = {"ScatterElements", "ScatterND"};
  return {
      {10, {"Slice"}, slice_bounds_to_inputs, slice_bounds_to_attributes},
      {11, {"Slice"}, nullptr, slice_axes_from_front},
      {11, {"Pad"}, pads_to_inputs, pads_to_attributes},
      {11,
       {"Scatter", "ScatterElements"},
       [](NodeForm& form) { form.type = "ScatterElements"; },
       [](NodeForm& form) { form.type = "Scatter"; }},
      {13,
       {"Squeeze", "Unsqueeze"},
       [](NodeForm& form) { form.move_to_input("axes", 1); },
       [](NodeForm& form) { form.move_to_attribute(1, "axes"); }},
      {13,
       {"Split"},
       [](NodeForm& form) { form.move_to_input("split", 1); },
       split_sizes_to_attribute},
      {14, {"Reshape"}, nullptr, let_zero_copy_a_size},
      {15, {"Shape"}, nullptr, slice_the_shape},
      {18, {"Split"}, split_into_stated_parts, split_into_sizes},
      {18, {"Pad"}, nullptr, pad_every_axis},
      {18, scatters, nullptr, [](NodeForm& form) { refuse_reductions(form, {"max", "min"}); }},
      {19, {"Pad"}, nullptr, refuse_wrapping},
      {29, scatters, nullptr, [](NodeForm& form) { refuse_reductions(form, {"mean"}); }},
      {29,
       {"GatherND"},
       nullptr,
       [](NodeForm& form) { form.set_input(1, as_int64(form.input(1))); }},
  };
}

}  // namespace graftwork::opsets
