#include "graftwork/surgery/dequantize.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "graftwork/tensor/measure.h"
#include "internal/analysis/evaluation.h"
#include "internal/formats/onnx/notes.h"
#include "internal/formats/onnx/schema.h"
#include "internal/graph/operators.h"
#include "internal/rewrite/rewriter.h"
#include "internal/surgery/inline.h"
#include "internal/surgery/prepare.h"
#include "internal/surgery/quantized.h"
#include "internal/surgery/queries.h"
#include "internal/tensor/cast.h"
#include "surgery/duplicates.h"

namespace graftwork {
namespace rules {

using namespace rewrite;

namespace {

// A cast to half precision rounds the scale of one node in a pair.
constexpr Tolerance kSameScale = {.relative = 0x1p-8};

bool only_moves_codes(const Node* node) {
  return node != nullptr && node->outputs().size() == 1 && is_default_domain(node->op.domain) &&
         is_one_of(*node, {"Reshape", "Transpose", "Flatten", "Squeeze", "Unsqueeze", "Identity",
                           "Gather", "Slice", "Expand", "MaxPool"});
}

bool are_alike(Expr one, const Expr& other, Tolerance tolerance) {
  one = made_by(one, "Cast") != nullptr && !one.constant() ? operand(one, 0) : one;
  if (one.value() == other.value()) {
    return true;
  }
  const auto numbers = [](const Expr& x) {
    return x.is_given() ? x.constant() : Tensor::from_numbers(DType::Int32, {}, std::vector{0.0});
  };
  const std::optional<Tensor> left = numbers(one);
  const std::optional<Tensor> right = numbers(other);
  const auto flat = [](const Tensor& tensor) {
    const Tensor wide = cast_tensor(tensor, DType::Float64);
    return Tensor(wide.dtype(), {static_cast<int64_t>(wide.element_count())}, wide.source());
  };
  return left && right && left->element_count() == right->element_count() &&
         compare_tensors(flat(*left), flat(*right), tolerance).differing == 0;
}

DType code_type_of(const Node& quantizer, const Expr& zero) {
  const auto declared = static_cast<DType>(quantizer.attribute_or<int64_t>("output_dtype", 0));
  if (zero.is_given()) {
    return zero.dtype();
  }
  return declared != DType::Undefined ? declared : DType::UInt8;
}

/// Quantizers drop a Relu or a Clip whose work the range does, and a model that was trained with
/// the range relies on it.
Expr within_range(const Node& quantizer, const Expr& x, const Expr& scale, const Expr& zero) {
  const DType dtype = code_type_of(quantizer, zero);
  if (dtype == DType::Undefined || quantizer.attribute_or<int64_t>("block_size", 0) != 0) {
    throw unsupported("has a range that is not known");
  }
  const auto [least, most] = quant::code_range(dtype);
  if (scale.constant() && scale.constant()->element_count() == 1 &&
      (!zero.is_given() || zero.constant())) {
    const double offset = zero.is_given() ? zero.number() : 0;
    const double one_end = (least - offset) * scale.number();
    const double other_end = (most - offset) * scale.number();
    return clip(x, std::min(one_end, other_end), std::max(one_end, other_end));
  }
  const auto end_at = [&](double code) {
    const Expr end = zero.is_given() ? (code - cast(zero, scale.dtype())) * scale : scale * code;
    if (scale.rank() == 0) {
      return end;
    }
    const auto axis = quantizer.attribute_or<int64_t>("axis", 1);
    Integers shape(axis < 0 ? -axis : x.rank() - axis, 1);
    shape.at(0) = -1;
    return reshape(end, shape);
  };
  const Expr one_end = end_at(least);
  const Expr other_end = end_at(most);
  return minimum(maximum(cast(x, scale.dtype()), minimum(one_end, other_end)),
                 maximum(one_end, other_end));
}

/// A float weight that is rounded as the model runs, as training with quantization leaves it.
Expr rounded_weight(const Node& quantizer, const Expr& x, const Expr& scale, const Expr& zero,
                    const WeightForm& form) {
  const auto axis = quantizer.attribute_or<int64_t>("axis", 1);
  quant::LinearCodes stored = {known_tensor(x), known_tensor(scale), known_if_given(zero),
                               axis < 0 ? axis + x.rank() : axis,
                               quantizer.attribute_or<int64_t>("block_size", 0)};
  stored.codes = quant::quantize_linear(stored, code_type_of(quantizer, zero));
  return form(x.builder(), {stored, scale.dtype(), weight_name_of(*x.value())});
}

/// The float value that the codes were made from; left out if there is none.
Expr source_of(const Expr& codes, const Expr& scale, const Expr& zero, const WeightForm& form) {
  const Node* const maker = codes.value()->producer();
  if (codes.constant()) {
    return dequantized(codes, scale, zero, 1, form);
  }
  if (made_by(codes, "Cast") != nullptr && operand(codes, 0).dtype() == codes.dtype()) {
    return source_of(operand(codes, 0), scale, zero, form);
  }
  if (only_moves_codes(maker) && scale.has_rank() &&
      (scale.rank() == 0 || partial_shape(scale) == Shape{1})) {
    Exprs inputs = codes.builder().exprs(maker->inputs());
    inputs[0] = source_of(inputs[0], scale, zero, form);
    return inputs[0].is_given() ? op(maker->op.type, inputs,
                                     {maker->attributes().begin(), maker->attributes().end()})
                                : Expr();
  }
  if (maker == nullptr || !is_one_of(*maker, {"QuantizeLinear", "DynamicQuantizeLinear"})) {
    return {};
  }
  const bool is_dynamic = maker->outputs().size() == 3;
  const Exprs ports = codes.builder().exprs(is_dynamic ? maker->outputs() : maker->inputs());
  const Expr own_zero = ports.size() > 2 ? ports[2] : Expr();
  if (!are_alike(scale, ports.at(1), kSameScale) || !are_alike(zero, own_zero, {})) {
    return {};
  }
  const Expr x = operand(codes, 0);
  if (is_dynamic || precision_note_of(*maker)) {
    return x;
  }
  return x.constant() && ports[1].constant() ? rounded_weight(*maker, x, ports[1], own_zero, form)
                                             : within_range(*maker, x, ports[1], own_zero);
}

Rule remove_rounding(const WeightForm& form) {
  const auto rewrite = [form](const RuleMatch& match) -> RuleResult {
    const Expr x = match.input(0).constant()
                       ? Expr()
                       : source_of(match.input(0), match.input(1), match.input(2), form);
    const DType dtype = result_of(match).dtype();
    return x.is_given()
               ? RuleResult(cast(x, dtype != DType::Undefined ? dtype : match.input(1).dtype()))
               : RuleResult();
  };
  return {.name = "remove-rounding",
          .pattern = OneOf{"DequantizeLinear", "com.microsoft::DequantizeLinear"},
          .rewrite = rewrite};
}

void remove_traces(Model& model) {
  bool uses_runtime_domain = false;
  for (const Graph* const graph : all_graphs(model)) {
    for (Node& node : graph->nodes()) {
      uses_runtime_domain = uses_runtime_domain || node.op.domain == "com.microsoft";
      if (!is_quantized_operator(node)) {
        set_precision_note(node, std::nullopt);
      }
    }
  }
  std::erase_if(model.opsets, [&](const Opset& opset) {
    return opset.domain == "com.microsoft" && !uses_runtime_domain;
  });
}

/// The rewriter keeps what it knows nothing of, even if that has lost its last use.
void remove_unused_codes(Model& model) {
  const FunctionTable functions = function_table(model);
  remove_dead_nodes(*model.graph, [&](const Node& node) {
    return !is_quantized_operator(node) && may_have_effects(node, functions);
  });
}

DequantizeModelReport undo_quantization(Model& model) {
  surgery::prepare_for_surgery(model);
  NameSupply names(model);
  if (find_quantized_node(model) != nullptr) {
    import_opsets_of_functions(model);
    inline_calls(model, names, names_a_plugin);
  }
  DequantizeModelReport report;
  std::set<std::string> reported;
  const WeightForm form = [&](Builder& builder, const StoredWeight& weight) {
    const Tensor& codes = weight.stored.codes;
    const Expr values = as_float_constant(builder, weight);
    if (reported.insert(weight.name).second) {
      report.weights.push_back({weight.name, name_of(codes.dtype()), codes.byte_size()});
    }
    return values;
  };
  std::vector<Rule> all = restate_weights(form);
  std::ranges::move(expand_integer_operators(form), std::back_inserter(all));
  all.push_back(remove_rounding(form));
  Evaluation facts(model, {.allows_zero_trip_loops = true});
  RewriteReport done =
      apply_rules(model, all, names, facts, [&](const Node& node) { facts.infer_new(node); });
  report.activations = done.fired["remove-rounding"];
  remove_unused_codes(model);
  surgery::merge_duplicate_constants(model);  // A weight with several uses was made for each.
  remove_traces(model);
  const Node* const left = find_quantized_node(model);
  if (left != nullptr && done.total_fired() == 0) {
    throw Error(ErrorCode::Unsupported,
                fmt::format("is a {} that cannot be dequantized, and no other node can",
                            format_operator(left->op)),
                {}, describe(*left));
  }
  if (left != nullptr) {
    report.warnings.push_back(
        fmt::format("some nodes stay quantized, such as {}", describe(*left)));
  } else if (done.total_fired() == 0) {
    report.warnings.emplace_back("the model is not quantized");
  }
  return report;
}

}  // namespace
}  // namespace rules

bool is_quantized_operator(const Node& node) {
  const std::string& type = node.op.type;
  return is_quantization(node.op) || type.starts_with("QLinear") ||
         type.find("Quantize") != std::string::npos ||
         is_one_of(node, {"MatMulInteger", "ConvInteger", "MatMulIntegerToFloat", "MatMulNBits",
                          "MatMulBnb4", "QGemm", "QAttention", "QMoE"});
}

const Node* find_quantized_node(const Model& model) {
  for (const Graph* const graph : all_graphs(model)) {
    for (const Node& node : graph->nodes()) {
      const std::optional<PrecisionNote> note = precision_note_of(node);
      if (is_quantized_operator(node) ||
          (note && note->precision.find("float") == std::string::npos)) {
        return &node;
      }
    }
  }
  return nullptr;
}

DequantizeModelReport dequantize_model(Model& model) {
  try {
    return rules::undo_quantization(model);
  } catch (const Error& error) {
    throw error.located(model.origin.path());
  }
}

}  // namespace graftwork
