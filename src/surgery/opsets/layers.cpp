// The revisions of the operators that are layers of a network.

#include <algorithm>

#include "internal/analysis/pooling.h"
#include "internal/analysis/shapes.h"
#include "internal/base/limits.h"
#include "surgery/opsets/revisions.h"

namespace graftwork::opsets {
namespace {

using namespace rewrite;

constexpr int64_t kFirstWithPadsAsInput = 11;
constexpr const char* kCoordinates = "coordinate_transformation_mode";

void refuse_redefined(NodeForm& /*form*/) { throw unsupported("is defined in another way there"); }

void require_test_mode(NodeForm& form) {
  form.remove("consumed_inputs");
  if (form.take<int64_t>("is_test", 0) == 0) {
    throw unsupported("is in training mode");
  }
}

/// ONNX Runtime gives a mask of zeros before opset 12, and of ones from then on.
void drop_training_inputs(NodeForm& form) {
  form.keep_first_output("a mask");
  const Expr is_training = form.take_input(2);
  if (is_training.is_given() && (!is_training.constant() || is_training.number() != 0)) {
    throw unsupported("may be in training mode");
  }
  form.take_input(1);
  form.remove("seed");
}

void drop_unit_dilations(NodeForm& form) {
  if (const Integers dilations = form.get("dilations", Integers());
      std::ranges::count(dilations, 1) == std::ssize(dilations)) {
    form.remove("dilations");
  }
}

void keep_windows_inside(NodeForm& form) {
  if (!may_drop_a_window(*form.node, form.input(0).type())) {
    return;
  }
  const std::optional<Integers> pads = pads_without_ceil_mode(*form.node);
  if (!pads) {
    throw unsupported("has ceil_mode, and may drop a last window that the older operator keeps");
  }
  form.remove("ceil_mode");
  form.set("pads", *pads);
}

/// With `ceil_mode`, a last window may reach past the padding. The standard does not count that
/// part, and before opset 19 ONNX Runtime 1.24 does.
bool may_count_past_the_padding(const NodeForm& form) {
  return form.get<int64_t>("ceil_mode", 0) != 0 && form.get<int64_t>("count_include_pad", 0) != 0 &&
         !form.get<std::string>("auto_pad", "").starts_with("SAME") &&
         std::ranges::any_of(form.get("strides", Integers()),
                             [](int64_t each) { return each != 1; });
}

void note_mended_divisor(NodeForm& form) {
  if (may_count_past_the_padding(form)) {
    form.runtime_fault = "ONNX Runtime 1.24 gets the original's last window wrong";
  }
}

/// A pool of `x` has no window that starts in the padding at the end.
Expr without_windows_past(const Expr& x, const Integers& pads, const Integers& strides,
                          const Expr& pooled) {
  std::vector<AxisSlice> slices;
  for (int64_t axis = 0; axis < std::ssize(strides); ++axis) {
    const Expr count =
        (size_of(x, axis + 2) + x.ints({pads[axis] + strides[axis] - 1})) / x.ints({strides[axis]});
    slices.push_back({axis + 2, x.ints({0}), count, x.ints({1})});
  }
  return slice(pooled, slices);
}

/// Zeros that are part of the input count as padding would.
void keep_divisor_of_last_window(NodeForm& form) {
  if (!may_count_past_the_padding(form)) {
    return;
  }
  form.remove("count_include_pad");
  const Integers pads = form.take("pads", Integers());
  if (std::ranges::count(pads, 0) == std::ssize(pads)) {
    return;
  }
  if (may_drop_a_window(*form.node, form.input(0).type())) {
    form.finish =
        std::bind_front(without_windows_past, form.input(0), pads, form.get("strides", Integers()));
  }
  Integers amounts = pads;
  amounts.insert(amounts.begin() + std::ssize(pads) / 2, 2, 0);
  amounts.insert(amounts.begin(), 2, 0);
  const Expr x = form.input(0);
  ++amounts.back();  // A Slice must follow, or ONNX Runtime moves the Pad back into the pool.
  const Attribute listed = {.name = "pads", .value = amounts};
  const Expr padded = form.crossing.to >= kFirstWithPadsAsInput ? op("Pad", {x, x.ints(amounts)})
                                                                : op("Pad", {x}, {listed});
  form.set_input(0, slice(padded, std::ssize(amounts) / 2 - 1, 0, -1));
}

void require_bias(NodeForm& form) {
  if (!form.input(2).is_given()) {
    form.set_input(2, form.input(0).like(0));
  }
}

void require_matrix(NodeForm& form) {
  if (form.input(0).rank() != 2) {
    throw unsupported("multiplies something other than a matrix");
  }
}

/// The scale and the bias had one element for each group.
void scale_each_channel(NodeForm& form) {
  const Expr x = form.input(0);
  const int64_t channels = x.fixed_size(1);
  const int64_t group_size = channels / std::max<int64_t>(form.get<int64_t>("num_groups", 1), 1);
  Integers groups = axes_between(0, channels);
  for (int64_t& group : groups) {
    group /= std::max<int64_t>(group_size, 1);
  }
  for (const size_t slot : {1, 2}) {
    form.set_input(slot, gather(form.input(slot), x.ints(groups)));
  }
}

void require_old_alignment(NodeForm& form) {
  if (form.take<std::string>(kCoordinates, "half_pixel") != "output_half_pixel") {
    throw unsupported("shifts its boxes by half a pixel");
  }
}

void rename_sampling_mode(NodeForm& form) {
  const bool is_upgrade = form.crossing.to > form.crossing.from;
  const auto mode = form.get<std::string>("mode", "nearest");
  if (mode != "nearest") {
    form.set("mode", is_upgrade ? mode.substr(2) : "bi" + mode);
  }
}

// Resize

bool only_enlarges(const Expr& scales) {
  const std::optional<Tensor> tensor = scales.constant();
  return tensor && std::ranges::all_of(tensor->leading_numbers(limits::kRank),
                                       [](double scale) { return scale >= 1; });
}

bool is_left_out(const Expr& list) {
  return !list.is_given() || list.type().fixed_shape() == Shape{0};
}

Expr floats(const NodeForm& form, const std::vector<double>& numbers) {
  return form.builder->constant(
      Tensor::from_numbers(DType::Float32, {std::ssize(numbers)}, numbers));
}

void scales_to_input(NodeForm& form) {
  const auto scales = form.take("scales", std::vector<float>());
  form.set_input(1, floats(form, {scales.begin(), scales.end()}));
}

void scales_to_attribute(NodeForm& form) {
  const std::optional<Tensor> scales = form.take_input(1).constant();
  const std::vector<double> numbers = scales.value_or(Tensor()).leading_numbers(limits::kRank);
  form.set("scales", std::vector<float>(numbers.begin(), numbers.end()));
}

void resize_to_upsample(NodeForm& form) {
  if (!only_enlarges(form.input(1))) {
    throw unsupported("may shrink its input");
  }
  form.type = "Upsample";
}

/// When it shrank, the old Resize picked neighbours in a way that the later one cannot.
void require_same_neighbours(const NodeForm& form, const Expr& scales) {
  if (form.get<std::string>("mode", "nearest") == "nearest" && !form.node->is("Upsample") &&
      !only_enlarges(scales)) {
    throw unsupported("may shrink its input by picking nearest neighbours");
  }
}

void state_old_coordinates(NodeForm& form) {
  require_same_neighbours(form, form.input(1));
  form.set_input(2, form.input(1));
  form.set_input(1, floats(form, {}));
  form.set(kCoordinates, "asymmetric");
  form.set("nearest_mode", "floor");
}

/// Sizes can be said as scales if those are whole numbers, which no rounding changes.
Expr scales_for_sizes(const NodeForm& form) {
  const Expr x = form.input(0);
  const Expr result = form.builder->expr(form.node->output(0));
  std::vector<double> scales;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const bool is_kept = are_equal(x.dimension(axis), result.dimension(axis));
    const int64_t before = is_kept ? 1 : x.fixed_size(axis);
    const int64_t after = is_kept ? 1 : result.fixed_size(axis);
    if (before == 0 || after % before != 0) {
      throw unsupported("resizes to sizes that are no multiples of its input's");
    }
    const int64_t factor = after / before;
    scales.push_back(static_cast<double>(factor));
  }
  return floats(form, scales);
}

void require_old_coordinates(NodeForm& form) {
  const auto mode = form.get<std::string>("mode", "nearest");
  const bool floors = form.take<std::string>("nearest_mode", "") == "floor";
  if (form.take<std::string>(kCoordinates, "") != "asymmetric" || mode == "cubic" ||
      (mode == "nearest" && !floors)) {
    throw unsupported("places or interpolates its samples in a newer way");
  }
  form.inputs = {form.input(0),
                 is_left_out(form.input(2)) ? scales_for_sizes(form) : form.input(2)};
  require_same_neighbours(form, form.input(1));
  for (const char* const unused : {"cubic_coeff_a", "exclude_outside", "extrapolation_value"}) {
    form.remove(unused);
  }
}

void leave_out_empty_lists(NodeForm& form) {
  if (form.get<std::string>(kCoordinates, "") == "tf_half_pixel_for_nn") {
    throw unsupported("places its samples in a way that was dropped");
  }
  for (const size_t slot : {1, 2}) {
    if (is_left_out(form.input(slot)) || (slot == 2 && !is_left_out(form.input(3)))) {
      form.take_input(slot);
    }
  }
}

void give_empty_lists(NodeForm& form) {
  for (const size_t slot : {1, 2}) {
    if (!form.input(slot).is_given()) {
      form.set_input(slot, floats(form, {}));
    }
  }
}

/// Each list goes on with what the other axes need, and is then put in order.
void resize_every_axis(NodeForm& form) {
  const Integers axes = form.take("axes", Integers());
  if (axes.empty()) {
    return;
  }
  if (form.get<std::string>(kCoordinates, "") == "tf_crop_and_resize") {
    throw unsupported("crops along stated axes");
  }
  const Expr x = form.input(0);
  Integers places = axes_between(std::ssize(axes), std::ssize(axes) + x.rank());
  for (int64_t index = 0; index < std::ssize(axes); ++index) {
    places[x.axis(axes[index])] = index;
  }
  const size_t slot = is_left_out(form.input(2)) ? 3 : 2;
  const Expr rest = slot == 3 ? shape_of(x) : floats(form, std::vector<double>(x.rank(), 1));
  form.set_input(slot, gather(concat({form.input(slot), rest}), x.ints(places)));
  form.take_input(1);
}

void refuse_symmetric_coordinates(NodeForm& form) {
  if (form.get<std::string>(kCoordinates, "") == "half_pixel_symmetric") {
    throw unsupported("places its samples with half_pixel_symmetric");
  }
}

}  // namespace

std::vector<Revision> revisions_of_layers() {
  const auto without_mask = [](NodeForm& form) { form.keep_first_output("a mask"); };
  const auto without_statistics = [](NodeForm& form) { form.keep_first_output("its statistics"); };
  const OneOf resizes = {"Upsample", "Resize"};
  return {
      {7, {"BatchNormalization", "Dropout"}, require_test_mode},
      {7, {"PRelu", "Upsample"}, refuse_redefined},
      {6, {"Tile"}, refuse_redefined},
      {8, {"MaxPool"}, nullptr, [](NodeForm& form) { form.keep_first_output("indices"); }},
      {9, {"BatchNormalization"}, [](NodeForm& form) { form.require_and_remove("spatial", 1); }},
      {9, {"Scan"}, refuse_redefined, refuse_redefined},
      {9, resizes, scales_to_input, scales_to_attribute},
      {10, resizes, [](NodeForm& form) { form.type = "Resize"; }, resize_to_upsample},
      {10, {"Dropout"}, without_mask, without_mask},
      {10, {"MaxPool"}, nullptr, drop_unit_dilations},
      {11, resizes, state_old_coordinates, require_old_coordinates},
      {11, {"Gemm"}, nullptr, require_bias},
      {12, {"Dropout"}, [](NodeForm& form) { form.remove("ratio"); }, drop_training_inputs},
      {13, resizes, leave_out_empty_lists, give_empty_lists},
      {14, {"BatchNormalization"}, without_statistics, without_statistics},
      {16,
       {"RoiAlign"},
       [](NodeForm& form) { form.set(kCoordinates, "output_half_pixel"); },
       require_old_alignment},
      {18, {"Resize"}, nullptr, resize_every_axis},
      {18, {"LpPool"}, nullptr, drop_unit_dilations},
      {19, {"AveragePool"}, nullptr, drop_unit_dilations},
      {19, {"AveragePool"}, note_mended_divisor, keep_divisor_of_last_window},
      {19, {"Resize"}, nullptr, refuse_symmetric_coordinates},
      {20, {"GridSample"}, rename_sampling_mode, rename_sampling_mode},
      {21, {"GroupNormalization"}, scale_each_channel},
      {22, {"AveragePool", "LpPool", "MaxPool"}, nullptr, keep_windows_inside},
      {29, {"Gemm"}, nullptr, require_matrix},
      {29, {"LinearAttention", "CausalConvWithState"}, refuse_redefined, refuse_redefined},
  };
}

}  // namespace graftwork::opsets
