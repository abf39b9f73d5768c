#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "internal/base/name_filter.h"
#include "internal/base/text.h"
#include "internal/formats/onnx/schema.h"
#include "internal/graph/operators.h"
#include "internal/tensor/rows.h"
#include "internal/tensor/view.h"
#include "quantization/weights.h"

namespace graftwork::quantization {
namespace {

constexpr int64_t kSmallestVocabulary = 256;

/// Tables for positions are often sines and cosines, which must stay exact.
bool holds_tokens(const Value* indices) {
  while (indices->producer() != nullptr &&
         is_one_of(*indices->producer(), {"Reshape", "Cast", "Identity", "Squeeze", "Unsqueeze",
                                          "Flatten", "Transpose", "Slice", "Gather"})) {
    indices = indices->producer()->input(0);
  }
  return indices->is_input() && lower_case(indices->name()).find("pos") == std::string::npos;
}

class WeightFinder {
 public:
  WeightFinder(const Inference& facts, const QuantizeModelOptions& options,
               QuantizeModelReport& report)
      : facts_(&facts),
        report_(&report),
        targets_(options.targets, {}),
        ignored_({}, options.ignore) {}

  void visit(const Node& node) {
    const auto is_fixed = [&](const Value* input) {
      return input == nullptr || is_constant(input);
    };
    if (subgraphs_of(node).empty() && !is_random_generator(node) &&
        std::ranges::all_of(node.inputs(), is_fixed)) {
      const bool is_coded =
          is_quantization(node.op) || std::ranges::any_of(node.inputs(), [&](const Value* input) {
            return is_quantized(input);
          });
      for (const Value* const output : node.outputs()) {
        computed_[output] = is_coded;
      }
    } else if (std::optional<Weight> weight = as_weight(node)) {
      add(node, std::move(*weight));
    } else if (is_one_of(node, {"LSTM", "GRU", "RNN", "Einsum", "DeformConv", "FusedConv",
                                "FusedGemm", "FusedMatMul", "Attention"})) {
      note_other_layer(node);
    }
  }

  std::vector<Weight> finish() && {
    for (const std::string& pattern : targets_.unmatched_patterns()) {
      throw Error(
          ErrorCode::NotFound,
          fmt::format("the target '{}' matches no layer's weight, node or operator", pattern));
    }
    for (const std::string& pattern : ignored_.unmatched_patterns()) {
      report_->warnings.push_back(
          fmt::format("'{}' matches no layer's weight, node or operator", pattern));
    }
    return std::move(weights_);
  }

 private:
  bool is_constant(const Value* value) const {
    return facts_->fact(value).constant || computed_.contains(value);
  }

  bool is_quantized(const Value* value) const {
    const auto found = computed_.find(value);
    const std::optional<Tensor>& constant = facts_->fact(value).constant;
    return found != computed_.end()
               ? found->second
               : constant && bits_of(constant->dtype()) <= 8 && constant->dtype() != DType::Bool;
  }

  bool is_weight_like(const Value* value) const {
    return value != nullptr && (is_constant(value) || value->initializer() != nullptr ||
                                value->sparse_initializer() != nullptr);
  }

  std::optional<Weight> as_weight(const Node& node) const {
    const bool is_product = node.is("MatMul") || node.is("Gemm");
    if (names_a_plugin(node)) {
      return std::nullopt;
    }
    if (is_product && is_weight_like(node.input(1))) {
      return Weight{.has_inputs_first = node.attribute_or<int64_t>("transB", 0) == 0};
    }
    if (is_product && is_weight_like(node.input(0))) {
      return Weight{.kind = Kind::LeftProduct,
                    .has_inputs_first = node.attribute_or<int64_t>("transA", 0) != 0};
    }
    if (node.is("Conv") && is_weight_like(node.input(1))) {
      return Weight{.kind = Kind::Convolution};
    }
    if (node.is("ConvTranspose") && is_weight_like(node.input(1))) {
      return Weight{.kind = Kind::TransposedConvolution, .has_inputs_first = true};
    }
    const ValueType& table = facts_->fact(node.input(0)).type;
    const Shape shape = table.fixed_shape().value_or(Shape());
    if (node.is("Gather") && is_weight_like(node.input(0)) && shape.size() == 2 &&
        node.attribute_or<int64_t>("axis", 0) % 2 == 0 && float_format(table.dtype) &&
        shape[0] >= kSmallestVocabulary && holds_tokens(node.input(1))) {
      return Weight{.kind = Kind::Table};
    }
    return std::nullopt;
  }

  void trace_origin(const Value* value, Weight& weight) const {
    bool is_only_widened = true;
    weight.turns_origin = weight.has_inputs_first;
    for (const Node* node = value->producer(); node != nullptr; node = value->producer()) {
      if (node->is("Transpose") && node->attribute_or("perm", Shape{1, 0}) == Shape{1, 0} &&
          weight.seen.shape().size() == 2) {
        weight.turns_origin = !weight.turns_origin;
      } else if (!node->is("Identity") && !node->is("Cast")) {
        break;
      }
      is_only_widened = is_only_widened &&
                        (!node->is("Cast") || facts_->fact(value).type.dtype == DType::Float32);
      value = node->input(0);
    }
    weight.origin = value;
    weight.name = value->name();
    const std::optional<Tensor>& stored = facts_->fact(value).constant;
    if (is_only_widened && stored && bits_of(stored->dtype()) == 16 &&
        float_format(stored->dtype())) {
      weight.narrow = weight.turns_origin != weight.has_inputs_first
                          ? transpose_tensor(*stored, Shape{1, 0})
                          : *stored;
    }
  }

  std::string obstacle_of(const Value& value, const Weight& weight) const {
    const std::optional<Tensor>& tensor = facts_->fact(&value).constant;
    if (is_quantized(&value)) {
      return "it is quantized already";
    }
    if (!tensor) {
      return computed_.contains(&value) ? "it is computed; run `graftwork fold` first"
                                        : "it is sparse, or an input can replace it";
    }
    if (!float_format(tensor->dtype())) {
      return "it is " + name_of(tensor->dtype());
    }
    const bool is_kernel =
        weight.kind == Kind::Convolution || weight.kind == Kind::TransposedConvolution;
    if (tensor->element_count() == 0 ||
        (is_kernel ? tensor->shape().size() < 3 : tensor->shape().size() != 2)) {
      return "it is empty, a vector or a stack of matrices";
    }
    return "";
  }

  bool is_selected(const Node& node, const std::string& name) {
    const bool is_target = targets_.selects(name, node.name());
    const bool is_kept = ignored_.selects(name, node.name());
    const bool is_target_type = targets_.selects(node.op.type);
    const bool is_kept_type = ignored_.selects(node.op.type);
    return (is_target || is_target_type) && is_kept && is_kept_type;
  }

  void add(const Node& node, Weight weight) {
    const Value& value = *node.input(weight.slot());
    std::string obstacle = obstacle_of(value, weight);
    weight.seen = facts_->fact(&value).constant.value_or(Tensor());
    trace_origin(&value, weight);
    if (!is_selected(node, weight.name) && obstacle.empty()) {
      obstacle = "it was not selected";
    }
    if (!obstacle.empty()) {
      leave(weight.name, obstacle);
      return;
    }
    const auto [place, is_new] = places_.try_emplace(
        {weight.origin, weight.kind, weight.turns_origin, weight.has_inputs_first,
         weight.seen.dtype(), node.attribute_or<int64_t>("group", 1)},
        weights_.size());
    const Weight::Use use = {&node, node.input(1 - weight.slot())};
    (is_new ? weights_.emplace_back(std::move(weight)) : weights_[place->second])
        .uses.push_back(use);
  }

  void note_other_layer(const Node& node) {
    for (const Value* const input : node.inputs()) {
      const std::optional<Tensor>& tensor = facts_->fact(input).constant;
      if (tensor && tensor->shape().size() >= 2 && float_format(tensor->dtype()) &&
          !node.is("Attention")) {
        leave(input->name(), fmt::format("{} is not quantized", format_operator(node.op)));
      }
    }
  }

  void leave(const std::string& name, const std::string& reason) {
    if (left_.emplace(name, reason).second) {
      report_->left_dense.push_back({name, reason});
    }
  }

  const Inference* facts_;
  QuantizeModelReport* report_;
  NameFilter targets_;
  NameFilter ignored_;
  std::unordered_map<const Value*, bool> computed_;  ///< From constants; true if from codes.
  std::map<std::tuple<const Value*, Kind, bool, bool, DType, int64_t>, size_t> places_;
  std::set<std::pair<std::string, std::string>> left_;
  std::vector<Weight> weights_;
};

}  // namespace

std::vector<Weight> find_weights(const Model& model, const Inference& facts,
                                 const QuantizeModelOptions& options, QuantizeModelReport& report) {
  WeightFinder finder(facts, options, report);
  for (const Node* const node : nodes_in_order(*model.graph)) {
    finder.visit(*node);
  }
  return std::move(finder).finish();
}

}  // namespace graftwork::quantization
