#include "internal/target/support.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "graftwork/tensor/measure.h"
#include "internal/base/limits.h"
#include "internal/formats/onnx/schema.h"
#include "target/limits.h"

namespace graftwork {
namespace {

std::string text_of(const Attribute& attribute) {
  if (const auto* const number = attribute.get<float>()) {
    return fmt::format("{}", *number);
  }
  const auto* const text = attribute.get<std::string>();
  return text != nullptr ? *text : fmt::format("{}", fmt::join(attribute.all<int64_t>(), ":"));
}

/// The parser reads such an operand itself, and sees through nothing but these two operators.
bool is_literal(const Value* value, const Model& model) {
  while (value != nullptr && value->producer() != nullptr &&
         (value->producer()->is("Identity") || value->producer()->is("Cast"))) {
    value = value->producer()->input(0);
  }
  return value == nullptr || value->initializer() != nullptr || fixed_tensor(*value, model);
}

bool is_all_zero(const Tensor& tensor) {
  const Statistics values = summarize_tensor(tensor);
  return values.finite == 0 || (values.min == 0 && values.max == 0);
}

}  // namespace

const Value* data_of(const Node& node) {
  const bool is_told_by_result =
      node.inputs().empty() || node.is("ConstantOfShape") || node.is("OneHot") || node.is("Where");
  return is_told_by_result ? node.output(0) : node.input(0);
}

Support::Support(const Model& model, const Inference& facts, const OperatorTable& table)
    : model_(&model), facts_(&facts), table_(&table), functions_(function_table(model)) {
  for (const Function& function : model.functions) {
    first_by_name_.emplace(function.id.type, &function);
  }
}

bool Support::is_constant(const Value* value) const {
  return value == nullptr || constants_.contains(value) || value->sparse_initializer() != nullptr ||
         (value->producer() == nullptr && fixed_tensor(*value, *model_));
}

const OperatorTable::Entry* Support::entry_for(const Node& node) const {
  const auto found = table_->operators.find(node.op.type);  // TensorRT goes by the name alone.
  return found != table_->operators.end() ? &found->second : nullptr;
}

bool Support::holds_float_data(const Value* value) const {
  return value != nullptr && (from_float_inputs_.contains(value) ||
                              (value->is_input() && value->initializer() == nullptr &&
                               &value->graph() == model_->graph.get() &&
                               kind_of(value->type.dtype) == DTypeKind::Float));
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

std::string Support::check_operands(const Node& node, const OperatorTable::Entry& entry) const {
  const auto known = [&](const Value* input) { return facts_->fact(input).constant; };
  const auto is_known = [&](const Value* input) { return is_constant(input) || known(input); };
  const auto is_given_as_is = [&](const Value* input) { return is_literal(input, *model_); };
  const auto is_zero = [&](const Value* input) {
    return input == nullptr ||
           (is_literal(input, *model_) && (!known(input) || is_all_zero(*known(input))));
  };
  const auto suits_a_shape = [&](const Value* input) { return !holds_float_data(input); };
  const auto is_absent = [](const Value* input) { return input == nullptr; };
  struct Demand {
    const std::vector<size_t>* slots;
    std::function<bool(const Value*)> holds;
    const char* words;
  };
  for (const auto& [slots, holds, words] :
       {Demand{&entry.absent_inputs, is_absent, "is not supported"},
        Demand{&entry.constant_inputs, is_known, "must be a constant"},
        Demand{&entry.literal_inputs, is_given_as_is, "must be a constant"},
        Demand{&entry.zero_inputs, is_zero, "must be a constant zero"},
        Demand{&entry.shape_inputs, suits_a_shape,
               "decides a shape, so it may not depend on the values of a float input"}}) {
    for (const size_t slot : *slots) {
      if (!holds(node.input(slot))) {
        return fmt::format("its input {} {}", slot, words);
      }
    }
  }
  return "";
}

std::string Support::check_operator(const Node& node, const OperatorTable::Entry& entry) const {
  const Fact& data = facts_->fact(data_of(node));
  const DType dtype = data.type.dtype;
  // The parser narrows float64, and widens uint8 constants.
  const DType widened = dtype == DType::UInt8 && data.constant ? DType::Int32 : dtype;
  const DType parsed = dtype == DType::Float64 ? DType::Float32 : widened;
  if (subgraphs_of(node).empty() && dtype != DType::Undefined && !entry.dtypes.empty() &&
      !entry.dtypes.contains(dtype) && !entry.dtypes.contains(parsed)) {
    return fmt::format("the operator is not supported for {}", name_of(dtype));
  }
  if (std::string fault = check_operands(node, entry); !fault.empty()) {
    return fault;
  }
  const auto further = node.outputs().subspan(std::min(entry.most_outputs, node.outputs().size()));
  if (std::ranges::count(further, nullptr) != std::ssize(further)) {
    return fmt::format("only {} of its outputs is supported", entry.most_outputs);
  }
  for (const auto& [name, values] : entry.attribute_values) {
    const Attribute* const attribute = node.attribute(name);
    if (attribute != nullptr && attribute->reference.empty() &&
        std::ranges::count(values, text_of(*attribute)) == 0) {
      return fmt::format("{}={} is not supported", name, text_of(*attribute));
    }
  }
  return target::find_broken_limit(node, *facts_);
}

std::string Support::check_body(const Graph& body) {
  std::string first;
  for (const Node& node : body.nodes()) {
    if (const std::string obstacle = find_obstacle(node); first.empty() && !obstacle.empty()) {
      first = fmt::format("it holds {}: {}", describe(node), obstacle);
    }
  }
  return first;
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

void Support::note_results(const Node& node, bool is_supported) {
  const auto is_fixed = [&](const Value* input) { return is_constant(input); };
  const bool is_plain = subgraphs_of(node).empty() && !functions_.contains(node.op) &&
                        is_default_domain(node.op.domain) && !names_a_plugin(node) &&
                        !is_random_generator(node) && !node.is("Dropout");
  if (node.is("Constant") ||
      (is_supported && is_plain && std::ranges::all_of(node.inputs(), is_fixed))) {
    constants_.insert(node.outputs().begin(), node.outputs().end());
  }
  const auto is_data = [&](const Value* input) { return holds_float_data(input); };
  if (!node.is("Shape") && !node.is("Size") && std::ranges::any_of(node.inputs(), is_data)) {
    from_float_inputs_.insert(node.outputs().begin(), node.outputs().end());
  }
}

std::string Support::find_obstacle(const Node& node) {
  const auto function = functions_.find(node.op);
  std::string obstacle = subgraphs_of(node).empty() ? find_misreading(node) : "";
  if (obstacle.empty() && !names_a_plugin(node)) {
    if (const OperatorTable::Entry* const entry = entry_for(node)) {
      obstacle = check_operator(node, *entry);
    } else {
      obstacle = function != functions_.end() ? check_call(*function->second)
                                              : "the operator is not supported";
    }
  }
  obstacle = obstacle.empty() ? check_types(node) : obstacle;
  for (const Graph* const body : subgraphs_of(node)) {
    const std::string inner = check_body(*body);
    obstacle = obstacle.empty() ? inner : obstacle;
  }
  note_results(node, obstacle.empty());
  return obstacle;
}

std::map<const Node*, std::string> Support::find_obstacles() {
  std::map<const Node*, std::string> obstacles;
  for (const Node& node : model_->graph->nodes()) {
    if (std::string obstacle = find_obstacle(node); !obstacle.empty()) {
      obstacles.emplace(&node, std::move(obstacle));
    }
  }
  return obstacles;
}

}  // namespace graftwork
