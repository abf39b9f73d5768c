#include <fmt/format.h>

#include <algorithm>

#include "graftwork/plugin/replace.h"
#include "internal/rewrite/matching/constants.h"
#include "internal/rewrite/matching/search_plan.h"
#include "internal/tensor/cast.h"
#include "internal/tensor/view.h"

namespace graftwork {
namespace {

using namespace matching;

// Before it, a Constant node holds nothing but a tensor.
constexpr int64_t kFirstOpsetWithPlainConstants = 12;

/// Writes a pattern out for one match. The pattern itself would not do as a function: its opset and
/// the types of its constants need not be the model's.
class FallbackWriter {
 public:
  FallbackWriter(const Match& match, const Model& model) : match_(&match), model_(&model) {}

  Function write() && {
    const Function& pattern = match_->pattern->function();
    Graph& body = *function_.body;
    for (const Value* const input : pattern.body->inputs()) {
      body.add_input(input->name(), {});
    }
    const std::vector<const Node*> nodes = operators_of(*pattern.body);
    for (size_t index = 0; index < nodes.size(); ++index) {
      add_node(*nodes[index], *match_->nodes[index], match_->operands[index]);
    }
    for (const Value* const output : pattern.body->outputs()) {
      body.add_output(*body.find_value(output->name()), {});
    }
    return std::move(function_);
  }

 private:
  std::string new_name() {
    std::string name;
    do {
      name = fmt::format("value_{}", count_++);
    } while (match_->pattern->function().body->find_value(name) != nullptr);
    return name;
  }

  Node& append(const Operator& op, const std::vector<Value*>& inputs,
               const std::vector<std::string>& outputs) {
    if (!find_opset_version(function_.opsets, op.domain)) {
      function_.opsets.push_back(
          {op.domain, find_opset_version(model_->opsets, op.domain).value_or(1)});
    }
    return function_.body->append(op, inputs, outputs);
  }

  Value* add_with(const char* type, const std::vector<Value*>& inputs, Attribute attribute) {
    Node& node = append({.type = type}, inputs, {new_name()});
    node.add_attribute(std::move(attribute));
    return node.output(0);
  }

  Value* add_constant(const Attribute& wanted, const Value* operand) {
    const Tensor actual = constant_behind(operand, *model_).value_or(Tensor());
    const Attribute* const source =
        wanted.reference.empty() ? &wanted : match_->attribute(wanted.reference);
    const std::optional<Tensor> tensor =
        source != nullptr ? tensor_of(source->value) : std::nullopt;
    if (!tensor) {
      throw Error(ErrorCode::InvalidInput,
                  fmt::format("the attribute '{}' is missing", wanted.reference));
    }
    const bool can_refer =
        wanted.name == "value" ||
        find_opset_version(model_->opsets, "").value_or(0) >= kFirstOpsetWithPlainConstants;
    const bool has_its_shape = tensor->shape().size() == actual.shape().size();
    if (wanted.reference.empty() || !can_refer || !has_its_shape) {
      const Tensor shaped = has_its_shape ? *tensor : reshape_tensor(*tensor, actual.shape());
      return add_with(
          "Constant", {},
          {.name = "value", .value = Constant{.tensor = cast_tensor(shaped, actual.dtype())}});
    }
    // A Cast that changes nothing lets instances of several types share one function.
    Value* const referred = add_with("Constant", {}, wanted);
    return wanted.name == "value" && tensor->dtype() == actual.dtype()
               ? referred
               : add_with("Cast", {referred},
                          {.name = "to", .value = static_cast<int64_t>(actual.dtype())});
  }

  void add_node(const Node& wanted, const Node& actual, const std::vector<Value*>& operands) {
    std::vector<Value*> inputs;
    for (size_t slot = 0; slot < operands.size(); ++slot) {
      const Value* const input = wanted.input(slot);
      if (input != nullptr && is_constant_node(input->producer())) {
        inputs.push_back(add_constant(input->producer()->attributes().front(), operands[slot]));
      } else {
        inputs.push_back(input != nullptr ? function_.body->find_value(input->name()) : nullptr);
      }
    }
    std::vector<std::string> outputs;
    for (size_t slot = 0; slot < actual.outputs().size(); ++slot) {
      const std::string unnamed = actual.output(slot) != nullptr ? new_name() : "";
      outputs.push_back(wanted.output(slot) != nullptr ? wanted.output(slot)->name() : unnamed);
    }
    Node& node = append(actual.op, inputs, outputs);
    for (const Attribute& attribute : actual.attributes()) {
      node.add_attribute(attribute);
    }
    // Floats are the pattern's, so that verifying shows what the tolerance has let through.
    for (const Attribute& attribute : wanted.attributes()) {
      const Attribute* const own = actual.attribute(attribute.name);
      const bool refers =
          !attribute.reference.empty() && match_->attribute(attribute.reference) != nullptr;
      if (refers || (own != nullptr && !own->all<float>().empty() &&
                     own->value.index() == attribute.value.index())) {
        node.set_attribute(attribute);
      }
    }
  }

  const Match* match_;
  const Model* model_;
  Function function_;
  size_t count_ = 0;
};

}  // namespace

Replacement as_plugin(const Match& match, const Model& model, bool with_fallback) {
  const Operator& id = match.pattern->function().id;
  return {.inputs = match.inputs,
          .outputs = match.outputs,
          .op = {id.type, id.domain},
          .attributes = match.attributes,
          .body = with_fallback ? std::make_shared<Function>(FallbackWriter(match, model).write())
                                : nullptr};
}

Replacement as_subgraph(const Match& match, std::shared_ptr<const Function> body) {
  return {.inputs = match.inputs,
          .outputs = match.outputs,
          .op = body->id,
          .attributes = match.attributes,
          .body = std::move(body),
          .is_inlined = true};
}

}  // namespace graftwork
