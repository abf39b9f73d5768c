#include "surgery/runtime_quirks.h"

#include <algorithm>
#include <cmath>

#include "graftwork/tensor/measure.h"
#include "internal/base/limits.h"
#include "internal/tensor/cast.h"
#include "surgery/lazy_operators.h"

namespace graftwork::surgery {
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

bool is_not_one(int64_t value) { return value != 1; }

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
  if (node.is("STFT") || node.is("DFT")) {
    return axis != 0;
  }
  const bool pads_itself = node.attribute_or<std::string>("auto_pad", "NOTSET").starts_with("SAME");
  const bool dilates =
      std::ranges::any_of(node.attribute_or<std::vector<int64_t>>("dilations", {}), is_not_one);
  return axis >= 2 && (node.attribute_or<int64_t>("ceil_mode", 0) != 0 ||
                       (pads_itself && (dilates || node.is("ConvTranspose"))));
}

bool runtime_may_stray(const Node& node, const Inference& facts) {
  if (node.is("Div") || node.is("Mod")) {
    return may_trap(node, facts);
  }
  // Each of these fails one of the standard's own tests on ONNX Runtime 1.24.
  if (node.is("Attention")) {
    return node.attribute_or("softcap", 0.0F) != 0 ||
           facts.fact(node.input(0)).type.dtype != DType::Float32 ||
           (node.output(3) != nullptr && node.attribute_or<int64_t>("is_causal", 0) != 0);
  }
  if (node.is("Resize")) {
    return node.input(3) == nullptr &&
           node.attribute_or<std::string>("coordinate_transformation_mode", "") == "align_corners";
  }
  return node.is("DFT") || node.is("MaxUnpool");  // That also aborts on some invalid shapes.
}

}  // namespace graftwork::surgery
