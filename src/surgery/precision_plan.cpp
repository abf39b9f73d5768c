#include "surgery/precision_plan.h"

#include <algorithm>
#include <array>
#include <ranges>
#include <set>
#include <unordered_set>

#include "graftwork/graph/edit.h"
#include "internal/base/name_filter.h"
#include "internal/formats/onnx/schema.h"

namespace graftwork::surgery {
namespace {

using Side = Schema::Side;

// Their results may be far larger than their operands.
constexpr std::array kWidening = {"Exp",        "Pow",          "CumSum",          "ReduceSum",
                                  "ReduceMean", "ReduceProd",   "ReduceSumSquare", "ReduceL1",
                                  "ReduceL2",   "ReduceLogSum", "ReduceLogSumExp"};

// They square or exponentiate inside, and give results of ordinary size.
constexpr std::array kNormalizing = {"Softmax",
                                     "LogSoftmax",
                                     "Softplus",
                                     "LayerNormalization",
                                     "RMSNormalization",
                                     "GroupNormalization",
                                     "InstanceNormalization",
                                     "BatchNormalization",
                                     "LpNormalization",
                                     "MeanVarianceNormalization"};

// They carry a wide value on, as from a variance to its root.
constexpr std::array kCarrying = {"Add",        "Sub",       "Mul",     "Div",     "Neg", "Sqrt",
                                  "Reciprocal", "Log",       "Clip",    "Max",     "Min", "Expand",
                                  "Reshape",    "Unsqueeze", "Squeeze", "Identity"};

// Half precision cannot count past 2048, or 256, and a position or a size that is off shows here.
constexpr std::array kExact = {"Sin", "Cos", "Floor", "Ceil", "Round", "Range", "Mod"};

constexpr uint64_t kLargestFormulaConstant = 4096;

bool is_one_of(const Node& node, std::span<const char* const> types) {
  return std::ranges::any_of(types, [&](const char* type) { return node.is(type); });
}

class Planner {
 public:
  Planner(const Model& model, const Inference& types, const CastOptions& options)
      : model_(&model), types_(&types), options_(&options), filter_({}, options.keep_float32) {
    list_nodes(*model.graph);
  }

  PrecisionPlan plan() && {
    find_exact_nodes();
    for (const Node* const node : nodes_) {
      note_sizes(*node);
      const bool is_selected =
          !filter_.selects(node->op.type, node->name()) ||
          (node->output(0) != nullptr && !filter_.selects(node->output(0)->name()));
      if (!any_is_single(node->inputs()) && !any_is_single(node->outputs())) {
        continue;
      }
      std::string reason = is_selected ? "asked for" : reason_to_keep(*node);
      if (reason.empty()) {
        reason = convert(*node);
      }
      if (!reason.empty()) {
        plan_.kept.emplace_back(node, std::move(reason));
      }
    }
    plan_.unmatched_patterns = filter_.unmatched_patterns();
    return std::move(plan_);
  }

 private:
  /// Each node comes after those that it reads from, in any graph.
  void list_nodes(const Graph& graph) {
    for (const Node& node : graph.nodes()) {
      for (const Graph* const subgraph : subgraphs_of(node)) {
        list_nodes(*subgraph);
      }
      nodes_.push_back(&node);
    }
  }

  DType dtype_of(const Value* value) const { return types_->fact(value).type.dtype; }
  bool is_single(const Value* value) const { return dtype_of(value) == DType::Float32; }
  bool any_is_single(std::span<Value* const> values) const {
    return std::ranges::any_of(values, [&](const Value* value) { return is_single(value); });
  }

  /// Finds the floats that come from integers and small constants alone, and of those the ones that
  /// lead to a node that needs them exact.
  void find_exact_nodes() {
    std::unordered_set<const Node*> counting;
    const auto is_counted = [&](const Value* value) {
      const Constant* const constant = value != nullptr ? value->initializer() : nullptr;
      return value == nullptr || is_integer(dtype_of(value)) || dtype_of(value) == DType::Bool ||
             counting.contains(value->producer()) ||
             (constant != nullptr && constant->tensor.element_count() <= kLargestFormulaConstant);
    };
    for (const Node* const node : nodes_) {
      if (std::ranges::all_of(node->inputs(), is_counted) && subgraphs_of(*node).empty()) {
        counting.insert(node);
      }
    }
    for (const Node* const node : std::views::reverse(nodes_)) {
      const bool rounds =
          is_one_of(*node, kExact) || (node->is("Cast") && is_integer(dtype_of(node->output(0))));
      if (rounds && counting.contains(node) && options_->keep_sensitive) {
        exact_.insert(node);
      }
      for (size_t slot = 0; slot < node->inputs().size(); ++slot) {
        const Value* const input = node->input(slot);
        const bool is_scale =
            slot != 0 && (node->is("Resize") || node->is("Upsample") || node->is("GridSample"));
        if ((is_scale || exact_.contains(node)) && is_single(input) &&
            counting.contains(input->producer())) {
          exact_.insert(input->producer());
        }
      }
    }
  }

  /// Follows the integers that come from shapes. The area of a small image is past float16's range.
  void note_sizes(const Node& node) {
    const bool reads_a_size =
        node.is("Shape") || node.is("Size") ||
        std::ranges::any_of(node.inputs(), [&](const Value* value) { return is_size(value); });
    const auto is_size_or_fixed = [&](const Value* value) {
      return value == nullptr || is_size(value) || types_->fact(value).constant;
    };
    if (reads_a_size && is_integer(dtype_of(node.output(0))) &&
        (node.is("Shape") || node.is("Size") ||
         std::ranges::all_of(node.inputs(), is_size_or_fixed))) {
      sizes_.insert(&node);
    }
  }

  bool is_size(const Value* value) const {
    return value != nullptr && sizes_.contains(value->producer());
  }
  bool is_wide(const Value* value) const {
    return value != nullptr && wide_.contains(value->producer());
  }

  bool gives_wide_values(const Node& node) const {
    if (is_one_of(node, kWidening) || (node.is("Mul") && node.input(0) == node.input(1)) ||
        (node.is("Cast") && is_size(node.input(0)))) {
      return true;
    }
    return is_one_of(node, kCarrying) &&
           std::ranges::any_of(node.inputs(), [&](const Value* value) { return is_wide(value); }) &&
           std::ranges::all_of(node.inputs(), [&](const Value* value) {
             return !is_single(value) || is_wide(value) || types_->fact(value).constant;
           });
  }

  /// Whether it needs the range of float32 inside, though its result is of ordinary size again.
  bool needs_range(const Node& node) const {
    // A mask at the end of the range overflows when a negative score is added to it.
    const Value* const result = node.output(0);
    const bool masks_scores = node.is("Add") && result != nullptr && result->uses().size() == 1 &&
                              result->uses().front().node->op.type.ends_with("Softmax");
    return masks_scores || is_one_of(node, kNormalizing) ||
           (node.is("Div") && is_wide(node.input(1)));
  }

  std::string reason_to_keep(const Node& node) {
    const auto is_plain = [&](const Value* value) {
      return value == nullptr || dtype_of(value) != DType::Undefined;
    };
    const auto is_dequantized = [](const Value* value) {
      return value != nullptr && value->producer() != nullptr &&
             is_quantization(value->producer()->op);
    };
    if (!Schema::find(node, model_->opsets)) {
      return "not a standard operator";
    }
    if (!subgraphs_of(node).empty()) {
      return "passes float32 to and from its subgraphs";
    }
    if (!std::ranges::all_of(node.inputs(), is_plain) ||
        !std::ranges::all_of(node.outputs(), is_plain)) {
      return "has a sequence, or a value of unknown type";
    }
    if (is_quantization(node.op) || std::ranges::any_of(node.inputs(), is_dequantized)) {
      return "part of a quantized layer";
    }
    if (options_->keep_sensitive && gives_wide_values(node)) {
      wide_.insert(&node);
    }
    if (exact_.contains(&node)) {
      return "computes a position or a size";
    }
    return wide_.contains(&node) || (options_->keep_sensitive && needs_range(node)) ? "may overflow"
                                                                                    : "";
  }

  /// Returns why not, if the node cannot be converted.
  std::string convert(const Node& node) {
    const std::optional<Schema> schema = Schema::find(node, model_->opsets);
    if (!schema || node.is("BitCast") || node.is("Constant")) {
      return "has a fixed type";
    }
    const bool reads_any_type = node.is("Shape") || node.is("Size") || node.is("Cast");
    const bool picks_its_type = node.is("Cast") || node.is("ConstantOfShape");
    NodePrecision precision;
    std::set<std::string_view> variables;
    for (size_t slot = 0; slot < node.outputs().size(); ++slot) {
      precision.half_outputs.push_back(is_single(node.output(slot)));
      if (precision.half_outputs.back()) {
        variables.insert(schema->type_variable(Side::Output, slot));
        if (!schema->allows(Side::Output, slot, options_->dtype)) {
          return undefined_for_type();
        }
      }
    }
    // Beside a float result, an operand of another variable is a parameter, such as a scale.
    std::set<std::string_view> tied;
    for (size_t slot = 0; slot < node.inputs().size(); ++slot) {
      const std::string_view variable = schema->type_variable(Side::Input, slot);
      const bool follows = is_single(node.input(slot)) &&
                           (variables.empty() || variables.contains(variable) || reads_any_type);
      if (follows && !schema->allows(Side::Input, slot, options_->dtype)) {
        return undefined_for_type();
      }
      const Want want = reads_any_type ? Want::Either : Want::Half;
      precision.inputs.push_back(follows ? want : Want::Float32);
      tied.insert(variable);
    }
    if (!picks_its_type && !std::ranges::includes(tied, variables)) {
      return "has a fixed type";
    }
    plan_.nodes.emplace(&node, std::move(precision));
    return {};
  }

  std::string undefined_for_type() {
    plan_.is_held_by_opset = true;
    return "not defined for " + name_of(options_->dtype) + " in the model's opset";
  }

  const Model* model_;
  const Inference* types_;
  const CastOptions* options_;
  NameFilter filter_;
  std::vector<const Node*> nodes_;
  std::unordered_set<const Node*> exact_;
  std::unordered_set<const Node*> wide_;
  std::unordered_set<const Node*> sizes_;
  PrecisionPlan plan_;
};

}  // namespace

PrecisionPlan plan_precision(const Model& model, const Inference& types,
                             const CastOptions& options) {
  return Planner(model, types, options).plan();
}

}  // namespace graftwork::surgery
