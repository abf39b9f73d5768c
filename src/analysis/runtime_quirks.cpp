#include "analysis/runtime_quirks.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "analysis/lazy_operators.h"
#include "graftwork/tensor/measure.h"
#include "internal/base/limits.h"
#include "internal/tensor/cast.h"

namespace graftwork::analysis {
namespace {

bool holds(const Tensor& tensor, double value) {
  const Tensor filled = broadcast_tensor(
      Tensor::from_numbers(tensor.dtype(), {}, std::vector{value}), tensor.shape());
  return compare_tensors(tensor, filled).differing != tensor.element_count();
}

/// The processor traps on these, which would take the whole program down.
bool may_trap(const Node& division, const Inference& facts) {
  const Fact& dividend = facts.fact(division.input(0));
  const Fact& divisor = facts.fact(division.input(1));
  const DType dtype = divisor.type.dtype;
  if (dtype != DType::Undefined && !is_integer(dtype)) {
    return false;
  }
  if (!divisor.constant || holds(*divisor.constant, 0)) {
    return true;
  }
  return kind_of(dtype) == DTypeKind::Signed && holds(*divisor.constant, -1) &&
         (!dividend.constant || holds(*dividend.constant, -0x1p63));
}

/// libonnx multiplies in double precision and runtimes in single, so 10 * 0.7 is 6 or 7.
bool scale_may_round(const Node& resize, size_t axis, const Inference& facts) {
  if (resize.attribute_or<std::string>("keep_aspect_ratio_policy", "stretch") != "stretch") {
    return true;
  }
  const auto& tensor = facts.fact(resize.input(resize.inputs().size() == 2 ? 1 : 2)).constant;
  std::vector<double> scales;
  if (tensor && tensor->dtype() == DType::Float32) {
    scales = tensor->leading_numbers(limits::kRank);
  }
  if (axis < scales.size() && resize.attribute("axes") == nullptr) {
    scales = {scales[axis]};
  }
  const auto mode = resize.attribute_or<std::string>("coordinate_transformation_mode", "");
  return resize.attribute("scales") != nullptr ||
         (mode == "tf_crop_and_resize" && !scales.empty()) ||
         std::ranges::any_of(scales, [](double scale) { return std::fmod(scale, 1.0 / 64) != 0; });
}

bool attention_may_stray(const Node& node, const Inference& facts) {
  const std::optional<Tensor>& mask = facts.fact(node.input(3)).constant;
  const bool may_mask_a_whole_row =
      node.input(3) != nullptr &&
      (!mask || mask->dtype() != DType::Float32 || summarize_tensor(*mask).infinities != 0);
  const bool is_causal = node.attribute_or<int64_t>("is_causal", 0) != 0;
  return may_mask_a_whole_row || node.attribute_or("softcap", 0.0F) != 0 ||
         facts.fact(node.input(0)).type.dtype != DType::Float32 || node.input(6) != nullptr ||
         (is_causal && node.output(3) != nullptr);
}

bool dilates(const Node& node) {
  return std::ranges::any_of(node.attribute_or<std::vector<int64_t>>("dilations", {}),
                             [](int64_t dilation) { return dilation != 1; });
}

bool pads_itself(const Node& node) {
  return node.attribute_or<std::string>("auto_pad", "NOTSET").starts_with("SAME");
}

constexpr auto kSafeWhenEmpty = std::to_array<std::string_view>(
    {"Abs",       "Add",     "And",      "Cast", "Concat", "Div",    "Equal",   "Expand",
     "Gather",    "Greater", "Identity", "Less", "Loop",   "MatMul", "Max",     "Min",
     "Mul",       "Neg",     "NonZero",  "Not",  "Or",     "Pad",    "Reshape", "ScatterElements",
     "ScatterND", "Slice",   "Sub",      "Sum",  "Where"});

}  // namespace

bool size_is_disputed(const Node& node, size_t axis, const Dimension& inferred,
                      const Inference& facts) {
  if (node.is("Resize") || node.is("Upsample")) {
    return scale_may_round(node, axis, facts);
  }
  if (node.is("Einsum")) {
    return inferred.size.value_or(1) == 1;  // It may be broadcast against another operand's.
  }
  if (node.is("Slice") && node.input(4) != nullptr) {
    const size_t rank =
        facts.fact(node.input(0)).type.shape.value_or(std::vector<Dimension>()).size();
    return inferred.size == 0 && !slice_view(node, Shape(rank, 1), facts);
  }
  if (node.is("NonZero")) {
    return inferred.size == 0;  // ONNX Runtime takes a scalar for a list of one.
  }
  if (node.op.type.ends_with("Attention")) {
    return inferred.size == 0;  // libonnx takes a size that it does not know for 0.
  }
  if (node.is("Range")) {
    return !is_integer(facts.fact(node.input(0)).type.dtype);  // The division rounds differently.
  }
  if (node.is("STFT") || node.is("DFT")) {
    return axis != 0;
  }
  return axis >= 2 && (node.attribute_or<int64_t>("ceil_mode", 0) != 0 ||
                       (pads_itself(node) && (dilates(node) || node.is("ConvTranspose"))));
}

bool rank_is_disputed(const Node& node, const Inference& facts) {
  // An empty list of axes squeezes none in the standard, and all on ONNX Runtime.
  const Attribute* const axes = node.attribute("axes");
  return node.is("Squeeze") && ((axes != nullptr && axes->all<int64_t>().empty()) ||
                                facts.fact(node.input(1)).type.fixed_shape() == Shape{0});
}

bool runtime_trusts_attributes(const Node& node) {
  const auto padding = node.attribute_or("output_padding", Shape());
  Shape strides = node.attribute_or("strides", Shape());
  strides.resize(padding.size(), 1);
  return node.op.type.starts_with("TreeEnsemble") || node.is("TfIdfVectorizer") ||
         (node.is("ConvTranspose") && node.attribute("output_shape") != nullptr) ||
         !std::ranges::equal(padding, strides, std::less());
}

bool runtime_may_crash_on_empty(const Node& node, const Inference& facts) {
  const auto is_empty = [&](const Value* input) {
    const std::optional<Shape> shape = facts.fact(input).type.fixed_shape();
    return shape && std::ranges::count(*shape, 0) != 0;
  };
  if (node.is("Resize")) {
    return is_empty(node.input(0));  // An empty list is one left out.
  }
  const bool is_safe =
      is_default_domain(node.op.domain) &&
      (node.op.type.starts_with("Reduce") || std::ranges::count(kSafeWhenEmpty, node.op.type) != 0);
  return !is_safe && std::ranges::any_of(node.inputs(), is_empty);
}

bool runtime_may_stray(const Node& node, const Inference& facts) {
  if (node.is("Div") || node.is("Mod")) {
    return may_trap(node, facts);
  }
  // Each of these fails one of the standard's own tests on ONNX Runtime 1.24 or 1.32.
  const bool is_up_to_caller = std::ranges::any_of(
      node.attributes(), [](const Attribute& each) { return !each.reference.empty(); });
  if (node.is("Resize")) {
    const auto mode = node.attribute_or<std::string>("coordinate_transformation_mode", "");
    return node.input(3) == nullptr && (is_up_to_caller || mode == "align_corners");
  }
  if (node.is("Attention")) {
    return is_up_to_caller || attention_may_stray(node, facts);
  }
  if (node.is("AveragePool") || node.is("LpPool") || node.is("MaxPool")) {
    return is_up_to_caller || (dilates(node) && (pads_itself(node) || node.is("AveragePool")));
  }
  if (node.is("ReverseSequence")) {
    const std::optional<Tensor>& lengths = facts.fact(node.input(1)).constant;
    return !lengths || holds(*lengths, 0);
  }
  return node.is("DFT") || node.is("HammingWindow") || node.is("MaxUnpool") ||
         node.is("MeanVarianceNormalization") || rank_is_disputed(node, facts);
}

}  // namespace graftwork::analysis
