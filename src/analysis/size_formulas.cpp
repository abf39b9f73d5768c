#include "analysis/size_formulas.h"

#include <algorithm>
#include <cmath>

#include "analysis/shape_arithmetic.h"
#include "internal/base/limits.h"
#include "internal/graph/operators.h"

namespace graftwork::analysis {
namespace {

// Exporters write this or more for "to the end".
constexpr int64_t kEndless = INT32_MAX;

/// The size of each axis of one output. A formula leaves unknown what it cannot tell.
class Formulas {
 public:
  Formulas(const Node& node, size_t slot, const Inference& facts, SizeAlgebra& algebra, size_t rank)
      : node_(&node), slot_(slot), facts_(&facts), algebra_(&algebra), result_(rank) {}

  Elements compute() && {
    const Node& node = *node_;
    if (is_one_of(node,
                  {"Add",   "Sub", "Mul",   "Div",  "Pow",     "Mod",         "And",
                   "Or",    "Xor", "Equal", "Less", "Greater", "LessOrEqual", "GreaterOrEqual",
                   "Where", "Min", "Max",   "Sum",  "Mean",    "Expand",      "MatMul"})) {
      broadcast();
    } else if (node.is("Range")) {
      range();
    } else if (const std::optional<Elements>& sizes = shape_of(0); sizes && node.is("Flatten")) {
      flatten(*sizes);
    } else if (sizes && sizes->size() == result_.size()) {
      sizes_ = *sizes;
      compute_at_same_rank();
    }
    return std::move(result_);
  }

 private:
  static Dimension number(int64_t value) { return {.size = value}; }

  void compute_at_same_rank() {
    const Node& node = *node_;
    if (node.is("Concat")) {
      concat();
    } else if (node.is("Split")) {
      split();
    } else if (node.is("Slice")) {
      slice();
    } else if (node.is("Pad")) {
      pad();
    } else if (node.is("Tile")) {
      multiply_each(list(1, ""));
    } else if (node.is("Resize") || node.is("Upsample")) {
      resize();
    } else if (node.is("DepthToSpace") || node.is("SpaceToDepth")) {
      rearrange_blocks();
    } else if (is_one_of(node, {"Conv", "ConvInteger", "ConvTranspose", "MaxPool", "AveragePool",
                                "LpPool"})) {
      slide();
    }
  }

  const std::optional<Elements>& shape_of(size_t slot) const {
    return facts_->fact(node_->input(slot)).type.shape;
  }

  /// An input or, in older opsets, an attribute. Empty if it is left out, or of unknown length.
  Elements list(size_t slot, std::string_view name) const {
    if (node_->input(slot) != nullptr) {
      return elements_of(facts_->fact(node_->input(slot))).value_or(Elements());
    }
    Elements elements;
    std::ranges::transform(node_->attribute_or(name, Shape()), std::back_inserter(elements),
                           number);
    return elements;
  }

  std::optional<size_t> place_of(std::optional<int64_t> axis) const {
    const auto rank = std::ssize(result_);
    return axis && *axis >= -rank && *axis < rank ? std::optional<size_t>((*axis + rank) % rank)
                                                  : std::nullopt;
  }

  /// The `count` axes that an optional list names. The others keep their sizes. Empty if the list
  /// is not known.
  std::vector<size_t> changed_axes(size_t slot, size_t count) {
    const bool is_given = node_->input(slot) != nullptr || node_->attribute("axes") != nullptr;
    const Elements given = list(slot, "axes");
    std::vector<size_t> axes;
    for (size_t index = 0; index < count && (!is_given || given.size() == count); ++index) {
      const auto axis = place_of(is_given ? given[index].size : static_cast<int64_t>(index));
      if (!axis) {
        return {};
      }
      axes.push_back(*axis);
    }
    result_ = axes.empty() ? result_ : sizes_;
    return axes;
  }

  void broadcast() {
    const size_t kept = node_->is("MatMul") ? 2 : 0;
    Elements sizes(result_.size(), number(1));
    for (size_t slot = 0; slot < node_->inputs().size(); ++slot) {
      const std::optional<Elements> shape = node_->is("Expand") && slot == 1
                                                ? elements_of(facts_->fact(node_->input(1)))
                                                : shape_of(slot);
      if (!shape || shape->size() > sizes.size() || shape->size() < kept ||
          node_->attribute("broadcast") != nullptr) {
        return;
      }
      for (size_t axis = 0; axis + kept < shape->size(); ++axis) {
        Dimension& size = sizes[sizes.size() - shape->size() + axis];
        size = algebra_->broadcast(size, SizeAlgebra::as_size((*shape)[axis]));
      }
    }
    std::ranges::copy(std::span(sizes).first(sizes.size() - kept), result_.begin());
  }

  Dimension steps_in(const Dimension& span, int64_t step) {
    return algebra_->divide(algebra_->add(algebra_->at_least_zero(span), number(step - 1)),
                            number(step));
  }

  void range() {
    const Elements start = list(0, "");
    const Elements limit = list(1, "");
    const Elements step = list(2, "");
    if (start.size() == 1 && limit.size() == 1 && step.size() == 1 && step[0].size > 0 &&
        result_.size() == 1) {
      result_[0] = steps_in(algebra_->subtract(limit[0], start[0]), step[0].size.value_or(1));
    }
  }

  void flatten(const Elements& sizes) {
    const auto axis = node_->attribute_or<int64_t>("axis", 1);
    const int64_t count = axis < 0 ? axis + std::ssize(sizes) : axis;
    if (result_.size() == 2 && count >= 0 && count <= std::ssize(sizes)) {
      result_ = {algebra_->product({sizes.begin(), sizes.begin() + count}),
                 algebra_->product({sizes.begin() + count, sizes.end()})};
    }
  }

  void concat() {
    const std::optional<size_t> axis = place_of(node_->attribute_or<int64_t>("axis", 1));
    Dimension total = number(0);
    for (size_t slot = 0; axis && slot < node_->inputs().size(); ++slot) {
      const std::optional<Elements>& shape = shape_of(slot);
      total = algebra_->add(
          total, shape && shape->size() == result_.size() ? (*shape)[*axis] : Dimension());
      result_[*axis] = total;
    }
  }

  void split() {
    const std::optional<size_t> axis = place_of(node_->attribute_or<int64_t>("axis", 0));
    if (!axis) {
      return;
    }
    const auto parts = std::ssize(node_->outputs());
    if (node_->input(1) != nullptr || node_->attribute("split") != nullptr) {
      const Elements sizes = list(1, "split");
      result_[*axis] = slot_ < sizes.size() ? sizes[slot_] : Dimension();
    } else if (node_->attribute("num_outputs") == nullptr) {
      result_[*axis] = algebra_->divide(sizes_[*axis], number(parts));
    } else {
      const Dimension part = steps_in(sizes_[*axis], parts);
      result_[*axis] =
          slot_ + 1 < node_->outputs().size()
              ? part
              : algebra_->subtract(sizes_[*axis], algebra_->multiply(part, number(parts - 1)));
    }
  }

  Dimension sliced(const Dimension& size, const Dimension& start, const Dimension& end,
                   int64_t step) {
    if (step == -1 && start.size == -1 && end.size.value_or(0) <= -kEndless) {
      return size;
    }
    const bool is_to_the_end = end.size >= kEndless;
    if (step > 0 && is_to_the_end && start.size.value_or(0) < 0) {
      return steps_in(algebra_->minimum(size, algebra_->subtract(number(0), start)), step);
    }
    if (step <= 0 || !is_not_negative(start)) {
      return {};
    }
    const Dimension stop =
        end.size.value_or(0) < 0 ? algebra_->add(size, end) : algebra_->minimum(size, end);
    return steps_in(algebra_->subtract(is_to_the_end ? size : stop, start), step);
  }

  void slice() {
    const Elements starts = list(1, "starts");
    const Elements ends = list(2, "ends");
    const Elements steps =
        node_->input(4) != nullptr ? list(4, "") : Elements(starts.size(), number(1));
    if (ends.size() != starts.size() || steps.size() != starts.size()) {
      return;
    }
    const std::vector<size_t> axes = changed_axes(3, starts.size());
    for (size_t index = 0; index < axes.size(); ++index) {
      result_[axes[index]] =
          sliced(sizes_[axes[index]], starts[index], ends[index], steps[index].size.value_or(0));
    }
  }

  void pad() {
    const Elements pads = list(1, "pads");
    const std::vector<size_t> axes = changed_axes(3, pads.size() / 2);
    for (size_t index = 0; index < axes.size(); ++index) {
      result_[axes[index]] =
          algebra_->add(sizes_[axes[index]], algebra_->add(pads[index], pads[index + axes.size()]));
    }
  }

  void multiply_each(const Elements& factors) {
    for (size_t axis = 0; factors.size() == sizes_.size() && axis < sizes_.size(); ++axis) {
      result_[axis] = algebra_->multiply(sizes_[axis], factors[axis]);
    }
  }

  void resize() {
    const Elements sizes = list(3, "");
    if (node_->attribute("axes") != nullptr) {
      return;
    }
    if (sizes.size() == result_.size()) {
      result_ = sizes;
      return;
    }
    const auto& scales = facts_->fact(node_->input(node_->inputs().size() == 2 ? 1 : 2)).constant;
    Elements factors;
    if (scales && scales->dtype() == DType::Float32) {
      for (const double scale : scales->leading_numbers(limits::kRank)) {
        const bool is_whole = scale >= 1 && scale < kEndless && std::floor(scale) == scale;
        factors.push_back(is_whole ? number(static_cast<int64_t>(scale)) : Dimension());
      }
    }
    multiply_each(factors);
  }

  void rearrange_blocks() {
    const Dimension block = number(node_->attribute_or<int64_t>("blocksize", 1));
    for (size_t axis = 2; axis < sizes_.size(); ++axis) {
      result_[axis] = node_->is("DepthToSpace") ? algebra_->multiply(sizes_[axis], block)
                                                : algebra_->divide(sizes_[axis], block);
    }
  }

  /// Those with `ceil_mode` are among the sizes on which runtimes differ.
  void slide() {
    const Shape weight = facts_->fact(node_->input(1)).type.fixed_shape().value_or(Shape());
    const Shape kernel = node_->attribute_or(
        "kernel_shape", weight.size() > 2 ? Shape(weight.begin() + 2, weight.end()) : Shape());
    if (kernel.size() + 2 != sizes_.size() || node_->attribute("output_shape") != nullptr) {
      return;
    }
    const auto padding = node_->attribute_or<std::string>("auto_pad", "NOTSET");
    const auto at = [&](std::string_view name, size_t index, int64_t usual) {
      const Shape numbers = node_->attribute_or(name, Shape());
      return std::clamp(index < numbers.size() ? numbers[index] : usual, -kEndless, kEndless);
    };
    for (size_t axis = 0; axis < kernel.size(); ++axis) {
      const Dimension& size = sizes_[axis + 2];
      const int64_t stride = at("strides", axis, 1);
      const int64_t reach =
          at("dilations", axis, 1) * (std::clamp<int64_t>(kernel[axis], 1, kEndless) - 1) + 1;
      const int64_t pads =
          padding == "VALID" ? 0 : at("pads", axis, 0) + at("pads", axis + kernel.size(), 0);
      if (node_->is("ConvTranspose")) {
        result_[axis + 2] =
            algebra_->add(algebra_->multiply(size, number(stride)),
                          number(reach - stride - pads + at("output_padding", axis, 0)));
      } else {
        const int64_t offset = padding.starts_with("SAME") ? stride - 1 : pads - reach + stride;
        result_[axis + 2] = algebra_->divide(algebra_->add(size, number(offset)), number(stride));
      }
    }
  }

  const Node* node_;
  size_t slot_;
  const Inference* facts_;
  SizeAlgebra* algebra_;
  Elements sizes_;  ///< Of the first input.
  Elements result_;
};

}  // namespace

void apply_size_formulas(const Node& node, size_t slot, const Inference& facts,
                         SizeAlgebra& algebra, std::vector<Dimension>& shape) {
  if (std::ranges::all_of(shape, &Dimension::is_fixed)) {
    return;
  }
  const Elements sizes = Formulas(node, slot, facts, algebra, shape.size()).compute();
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (const Dimension size = SizeAlgebra::as_size(sizes[axis]);
        !shape[axis].is_fixed() && is_not_negative(size)) {
      shape[axis] = size;
    }
  }
}

}  // namespace graftwork::analysis
