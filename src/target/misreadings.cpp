// What TensorRT's parser takes without a word, and then computes something else for.

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "graftwork/formats/onnx/check.h"
#include "internal/analysis/pooling.h"
#include "internal/formats/onnx/schema.h"
#include "internal/formats/onnx/versions.h"
#include "internal/target/support.h"

namespace graftwork {
namespace {

// ONNX Runtime's operators that mean what ONNX's of the same name do.
constexpr std::array kSameAsStandard = {"Gelu", "QuantizeLinear", "DequantizeLinear", "Trilu",
                                        "GridSample"};

bool takes_a_parameter(const Node& node) {
  return std::ranges::any_of(node.attributes(),
                             [](const Attribute& each) { return !each.reference.empty(); });
}

/// An attribute that the parser never reads, with the value that it takes it for.
struct UnreadAttribute {
  const char* op;
  const char* name;
  int64_t assumed;
};

constexpr std::array<UnreadAttribute, 5> kUnreadAttributes = {
    {{"LSTM", "layout", 0},
     {"GRU", "layout", 0},
     {"RNN", "layout", 0},
     {"Attention", "left_window_size", -1},
     {"Attention", "right_window_size", -1}}};

std::string misreading_of_settings(const Node& node, const Inference& facts) {
  for (const auto& [op, name, assumed] : kUnreadAttributes) {
    if (const int64_t value = node.attribute_or(name, assumed); node.is(op) && value != assumed) {
      return fmt::format("TensorRT would pass over {}={}", name, value);
    }
  }
  if (node.op.type == "QuantizeLinear") {
    const DType dtype = facts.fact(node.output(0)).type.dtype;
    if (dtype == DType::UInt8) {
      return "TensorRT would quantize to int8 instead of uint8";
    }
    if (dtype == DType::Float8E4M3FN && node.attribute_or<int64_t>("saturate", 1) == 0) {
      return "TensorRT would pass over saturate=0";
    }
  }
  if (node.is("Attention") && node.input(6) != nullptr &&
      node.attribute_or<int64_t>("is_causal", 0) != 0) {
    return "TensorRT would start the causal mask at the first key, and not at the queries' place";
  }
  if (node.op.type.ends_with("Pool") && may_drop_a_window(node, facts.fact(node.input(0)).type)) {
    return "TensorRT would keep a last window that starts behind the input";
  }
  if (node.is("Squeeze") && facts.fact(node.input(1)).type.fixed_shape() == Shape{0}) {
    return "with an empty list of axes TensorRT would squeeze none, and ONNX Runtime all";
  }
  return changes_values_without_axes(node, facts) ? "TensorRT would leave its input as it is" : "";
}

}  // namespace

bool changes_values_without_axes(const Node& node, const Inference& facts) {
  const bool has_no_axes =
      node.input(1) == nullptr || facts.fact(node.input(1)).type.fixed_shape() == Shape{0};
  return has_no_axes && node.attribute_or<int64_t>("noop_with_empty_axes", 0) != 0 &&
         (node.is("ReduceL1") || node.is("ReduceL2") || node.is("ReduceLogSum") ||
          node.is("ReduceSumSquare"));
}

std::string Support::misreading_of_call(const Node& call, const Function& function) const {
  if (const Function* const first = first_by_name_.at(call.op.type); first != &function) {
    return fmt::format("TensorRT finds a function by its name alone, and would run {} instead",
                       format_operator(first->id));
  }
  if (entry_for(call) != nullptr && is_standard_operator({.type = call.op.type})) {
    return fmt::format("TensorRT would run its own {} instead of the function", call.op.type);
  }
  for (const Graph* const graph : graphs_within(*function.body)) {
    for (const Node& node : graph->nodes()) {
      const auto callee = functions_.find(node.op);
      const bool is_call = callee != functions_.end();
      if (takes_a_parameter(node) && (is_call || graph != function.body.get())) {
        return "TensorRT does not pass a function's attributes on to a subgraph or another "
               "function";
      }
      if (is_call && first_by_name_.at(node.op.type) != callee->second) {
        return misreading_of_call(node, *callee->second);
      }
      if (const std::string own = is_call ? "" : misreading_of_operator(node); !own.empty()) {
        return fmt::format("its function holds {}: {}", describe(node), own);
      }
    }
  }
  return "";
}

std::string Support::misreading_of_operator(const Node& node) const {
  if (names_a_plugin(node) || entry_for(node) == nullptr) {
    return "";
  }
  const bool is_known_twin =
      node.op.domain == "com.microsoft" && std::ranges::count(kSameAsStandard, node.op.type) != 0;
  if (!is_default_domain(node.op.domain) && is_standard_operator({.type = node.op.type}) &&
      !is_known_twin) {
    return fmt::format("TensorRT would take it for ONNX's {}, which is another operator",
                       node.op.type);
  }
  if (std::string fault = misreading_of_settings(node, *facts_); !fault.empty()) {
    return fault;
  }
  return relies_on_recent_revision(node, model_->opsets, *facts_)
             ? "the operator is supported only as it was before opset 26"
             : "";
}

std::string Support::find_misreading(const Node& node) const {
  const auto function = functions_.find(node.op);
  std::string fault = function != functions_.end() ? misreading_of_call(node, *function->second)
                                                   : misreading_of_operator(node);
  for (const Graph* const body : subgraphs_of(node)) {
    for (const Node& inner : body->nodes()) {
      if (const std::string own = fault.empty() ? find_misreading(inner) : ""; !own.empty()) {
        fault = fmt::format("it holds {}: {}", describe(inner), own);
      }
    }
  }
  return fault;
}

}  // namespace graftwork
