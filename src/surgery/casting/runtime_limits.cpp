#include "surgery/casting/runtime_limits.h"

#include <algorithm>

#include "internal/formats/onnx/notes.h"

namespace graftwork::casting {
namespace {

constexpr int kLongestFusion = 4;

/// Whether the optimizer may drop the node, or fold it into a neighbour.
bool is_transparent(const Node& node) {
  return is_one_of(node, {"Identity", "Dropout", "Cast", "CastLike", "Mul", "Div"});
}

bool leads_to(const Value* value, std::initializer_list<std::string_view> types,
              int steps = kLongestFusion) {
  return value != nullptr && std::ranges::any_of(value->uses(), [&](const Use& use) {
           return is_one_of(*use.node, types) || (steps > 0 && is_transparent(*use.node) &&
                                                  leads_to(use.node->output(0), types, steps - 1));
         });
}

const Node* source_of(const Node* node) {
  return node != nullptr && node->input(0) != nullptr ? node->input(0)->producer() : nullptr;
}

/// In float16, QuantizeLinear to an integer rounds towards zero. The optimizer also adds one, with
/// the scale of a DequantizeLinear, behind a view that follows it or that it has moved past it.
bool truncates(const Node& node, const TypedModel& types) {
  if (is_one_of(node, {"QuantizeLinear"})) {
    return is_integer(types.dtype_of(node.output(0)));
  }
  if (!is_one_of(node, {"DequantizeLinear"}) || !is_integer(types.dtype_of(node.input(0)))) {
    return false;
  }
  const Node* const before_pair = source_of(source_of(&node));
  return (before_pair != nullptr && before_pair->is("Transpose")) ||
         leads_to(node.output(0),
                  {"Transpose", "Reshape", "Squeeze", "Unsqueeze", "Slice", "MaxPool"});
}

/// The optimizer folds a Transpose that moves the first axis behind the other batch axes into the
/// MatMul after it, and crashes if a Cast to float32 stands between the two.
bool crashes_optimizer(const Node& node) {
  auto order = node.attribute_or<std::vector<int64_t>>("perm", {});
  if (!node.is("Transpose") || !leads_to(node.output(0), {"MatMul", "FusedMatMul"})) {
    return false;
  }
  const Node* const before = source_of(&node);
  if (before != nullptr && before->is("Transpose")) {
    return true;  // The two become one, of any order.
  }
  const auto first = std::ranges::find(order, 0);
  if (order.size() < 3 || first == order.end() || order.end() - first > 2) {
    return false;
  }
  order.erase(first);
  return std::ranges::is_sorted(order);
}

/// Its kernel gives garbage for grouped heads in three dimensions, and cannot give the scores.
bool is_faulty_attention(const Node& node) {
  const auto heads = [&](const char* name) { return node.attribute_or<int64_t>(name, 0); };
  return node.is("Attention") &&
         (heads("q_num_heads") != heads("kv_num_heads") || node.output(3) != nullptr);
}

}  // namespace

bool is_in_integer_kernel(const Node& node, const TypedModel& types) {
  const auto is_placed = [&](const Node* quantizer) {
    return quantizer != nullptr && quantizer->is("QuantizeLinear") &&
           precision_note_of(*quantizer) && types.dtype_of(quantizer->output(0)) == DType::UInt8;
  };
  const auto reads_codes = [&](const Node* reader) {
    const Node* const source = source_of(reader);
    return source != nullptr && source->is("DequantizeLinear") && is_placed(source_of(source));
  };
  const auto any_user = [&](const auto& holds) {
    return node.output(0) != nullptr &&
           std::ranges::any_of(node.output(0)->uses(), holds, &Use::node);
  };
  const auto is_rounded = [&](const Node* user) {
    return is_placed(user) ||
           (is_one_of(*user, {"Relu", "Clip"}) && leads_to(user->output(0), {"QuantizeLinear"}, 0));
  };
  if (node.is("DequantizeLinear")) {
    return is_placed(source_of(&node)) ||
           any_user([&](const Node* user) { return user->is("Conv") && reads_codes(user); });
  }
  return is_placed(&node) ||
         (is_one_of(node, {"Relu", "Clip"}) ? reads_codes(source_of(&node)) && any_user(is_placed)
                                            : reads_codes(&node) && any_user(is_rounded));
}

std::string_view float16_obstacle(const Node& node, const TypedModel& types) {
  if (crashes_optimizer(node)) {
    return "crashes ONNX Runtime in float16";
  }
  if (truncates(node, types)) {
    return "ONNX Runtime rounds it wrongly in float16";
  }
  const bool reduces = is_one_of(node, {"ScatterElements", "ScatterND"}) &&
                       node.attribute_or<std::string>("reduction", "none") != "none";
  const bool has_no_kernel =
      is_random_generator(node) ||
      is_one_of(node,
                {"EyeLike", "HannWindow", "HammingWindow", "BlackmanWindow", "MelWeightMatrix",
                 "MeanVarianceNormalization", "QAttention", "MatMulIntegerToFloat"});
  return reduces || has_no_kernel || is_faulty_attention(node)
             ? "ONNX Runtime cannot run it in float16"
             : "";
}

}  // namespace graftwork::casting
