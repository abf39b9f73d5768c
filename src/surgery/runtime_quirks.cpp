#include "surgery/runtime_quirks.h"

#include "graftwork/tensor/cast.h"
#include "graftwork/tensor/measure.h"
#include "graftwork/tensor/view.h"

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

}  // namespace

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
  return node.is("DFT") || (node.is("MaxUnpool") && node.input(2) != nullptr);
}

}  // namespace graftwork::surgery
