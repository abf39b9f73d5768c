#include "engine/support.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "internal/base/limits.h"
#include "internal/formats/onnx/schema.h"
#include "internal/formats/onnx/versions.h"

namespace graftwork::engine {
namespace {

/// The tensor whose type the table's list is about.
const Value* data_of(const Node& node) {
  const bool is_told_by_result =
      node.inputs().empty() || node.is("ConstantOfShape") || node.is("OneHot") || node.is("Where");
  return is_told_by_result ? node.output(0) : node.input(0);
}

std::string text_of(const Attribute& attribute) {
  const auto* const text = attribute.get<std::string>();
  return text != nullptr ? *text : fmt::format("{}", fmt::join(attribute.all<int64_t>(), ":"));
}

}  // namespace

bool is_plugin(const Node& node) {
  return names_a_plugin(node) || node.attribute("plugin_version") != nullptr;
}

Support::Support(const Model& model, const Inference& facts, const OperatorTable& table)
    : model_(&model), facts_(&facts), table_(&table), functions_(function_table(model)) {}

bool Support::is_constant(const Value* value) const {
  return value == nullptr || constants_.contains(value) || value->sparse_initializer() != nullptr ||
         (value->producer() == nullptr && fixed_tensor(*value, *model_));
}

std::string Support::check_types(const Node& node) const {
  for (const std::span<Value* const> ports : {node.inputs(), node.outputs()}) {
    for (const Value* const value : ports) {
      const ValueType& type = facts_->fact(value).type;
      const bool is_foreign =
          type.dtype != DType::Undefined && !table_->dtypes.contains(type.dtype);
      if (is_foreign || !type.other.empty()) {
        return fmt::format("'{}' is of type {}, which is not supported", value->name(),
                           is_foreign ? name_of(type.dtype) : type.other);
      }
    }
  }
  return "";
}

std::string Support::check_operator(const Node& node, const OperatorTable::Entry& entry) const {
  const DType dtype = facts_->fact(data_of(node)).type.dtype;
  const bool has_bodies = !subgraphs_of(node).empty();
  if (!has_bodies && dtype != DType::Undefined && !entry.dtypes.empty() &&
      !entry.dtypes.contains(dtype)) {
    return fmt::format("the operator is not supported for {}", name_of(dtype));
  }
  if (relies_on_recent_revision(node, model_->opsets, *facts_)) {
    return "the operator is supported only as it was before opset 26";
  }
  for (const size_t slot : entry.constant_inputs) {
    if (!is_constant(node.input(slot))) {
      return fmt::format("its input {} must be a constant", slot);
    }
  }
  if (!std::ranges::all_of(
          node.outputs().subspan(std::min(entry.most_outputs, node.outputs().size())), is_unused)) {
    return fmt::format("only {} of its outputs is supported", entry.most_outputs);
  }
  for (const auto& [name, values] : entry.attribute_values) {
    const Attribute* const attribute = node.attribute(name);
    if (attribute != nullptr && attribute->reference.empty() &&
        std::ranges::count(values, text_of(*attribute)) == 0) {
      return fmt::format("{}={} is not supported", name, text_of(*attribute));
    }
  }
  return "";
}

std::string Support::check_body(const Graph& body) {
  for (const Node& node : body.nodes()) {
    if (const std::string obstacle = find_obstacle(node); !obstacle.empty()) {
      return fmt::format("it holds {} ({}): {}", describe(node), node.op.type, obstacle);
    }
  }
  return "";
}

std::string Support::check_call(const Function& function) {
  if (!verdicts_.contains(&function)) {
    ++call_depth_;
    std::string verdict = call_depth_ > limits::kCallDepth ? "its calls are nested too deeply"
                                                           : check_body(*function.body);
    --call_depth_;
    verdicts_[&function] = std::move(verdict);
  }
  return verdicts_.at(&function);
}

std::string Support::find_obstacle(const Node& node) {
  if (is_plugin(node)) {
    return check_types(node);
  }
  // TensorRT goes by the name alone, and turns to a function last.
  const auto entry = table_->operators.find(node.op.type);
  const auto function = functions_.find(node.op);
  std::string obstacle;
  if (entry != table_->operators.end()) {
    obstacle = check_operator(node, entry->second);
  } else {
    obstacle = function != functions_.end() ? check_call(*function->second)
                                            : "the operator is not supported";
  }
  obstacle = obstacle.empty() ? check_types(node) : obstacle;
  for (const Graph* const body : subgraphs_of(node)) {
    obstacle = obstacle.empty() ? check_body(*body) : obstacle;
  }
  const bool is_plain = subgraphs_of(node).empty() && function == functions_.end() &&
                        is_default_domain(node.op.domain) && !is_random_generator(node) &&
                        !node.is("Dropout");
  if (node.is("Constant") ||
      (obstacle.empty() && is_plain && std::ranges::all_of(node.inputs(), [&](const Value* input) {
         return is_constant(input);
       }))) {
    constants_.insert(node.outputs().begin(), node.outputs().end());
  }
  return obstacle;
}

}  // namespace graftwork::engine
