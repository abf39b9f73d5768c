#include "internal/rewrite/builder.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "graftwork/formats/onnx/check.h"
#include "internal/formats/onnx/schema.h"
#include "internal/tensor/cast.h"
#include "rewrite/builder/node_checks.h"

namespace graftwork::rewrite {
namespace {

std::string format_input_types(const Node& node, const Inference& facts) {
  std::vector<std::string> types;
  for (const Value* const input : node.inputs()) {
    types.push_back(input != nullptr ? format_type(declarable(facts.fact(input).type)) : "none");
  }
  return fmt::format("{}", fmt::join(types, "; "));
}

}  // namespace

Builder::Builder(Model& model, FreshName fresh_name)
    : model_(&model), fresh_name_(std::move(fresh_name)), home_(model.graph.get()), graph_(home_) {}

Builder::Builder(Model& model, Inference& facts, FreshName fresh_name)
    : Builder(model, std::move(fresh_name)) {
  set_facts(facts);
}

void Builder::set_insertion_point(Graph& graph, Node* before, const Function* function) {
  home_ = graph_ = &graph;
  before_ = before;
  function_ = function;
}

std::span<const Opset> Builder::opsets() const {
  return function_ != nullptr ? function_->opsets : model_->opsets;
}

int64_t Builder::opset() const { return find_opset_version(opsets(), "").value_or(0); }

Exprs Builder::exprs(std::span<Value* const> values) {
  Exprs results;
  for (Value* const value : values) {
    results.push_back(expr(value));
  }
  return results;
}

bool Builder::is_node_name_taken(const std::string& name) const {
  return graph_->find_node(name) != nullptr || home_->find_node(name) != nullptr;
}

std::string Builder::next_name(const std::string& stem) {
  const std::string prefix = scope_.empty() ? stem : scope_ + "/" + stem;
  uint64_t& counter = counters_[prefix];
  std::string name;
  do {
    name = fmt::format("{}_{}", prefix, counter++);
  } while (is_node_name_taken(name));
  return name;
}

Expr Builder::constant(const Tensor& tensor, const std::string& name) {
  Value& value = home_->add_value(fresh_name_(name.empty() ? next_name("constant") : name));
  if (function_ != nullptr) {
    Node& node = add_node(*home_, {.type = "Constant"}, next_name("Constant"), {});
    node.add_attribute({"value", Constant{.tensor = tensor}});
    node.set_output(0, &value);
  } else {
    separate_initializers_from_inputs(*model_);
    home_->set_initializer(value, Constant{.tensor = tensor});
    added_constants_.push_back(&value);
  }
  facts_->assume(value, tensor);
  return expr(&value);
}

Expr Builder::scalar(double number, DType dtype) {
  if (dtype == DType::Undefined) {
    throw Error(kNotStatic, "needs the type of an input, which is not known");
  }
  if (kind_of(dtype) != DTypeKind::Float) {
    return constant(Tensor::from_numbers(dtype, {}, std::vector{number}));
  }
  // Unlike `from_numbers`, a cast keeps infinities and NaN.
  const Tensor wide(DType::Float64, {},
                    memory_source({reinterpret_cast<const char*>(&number), sizeof(number)}));
  return constant(cast_tensor(wide, dtype));
}

Node& Builder::add_node(Graph& graph, const Operator& op, std::string name, const Exprs& inputs) {
  Node& node = graph.add_node(op, std::move(name), &graph == home_ ? before_ : nullptr);
  for (const Expr& input : inputs) {
    node.set_input(node.inputs().size(), input.value());
  }
  return *added_nodes_.emplace_back(&node);
}

Node& Builder::add_unchecked(const Operator& op, const Exprs& inputs, size_t output_count) {
  Node& node = add_node(*graph_, op, next_name(op.type), inputs);
  for (size_t slot = 0; slot < output_count; ++slot) {
    node.set_output(
        slot, &graph_->add_value(fresh_name_(fmt::format("{}_output_{}", node.name(), slot))));
  }
  return node;
}

/// Returns what is wrong with the node, if anything.
std::string Builder::complete_and_infer(Node& node, const Attributes& attributes) {
  const std::optional<Schema> schema = Schema::find(node.op, opsets());
  if ((!schema || schema->is_deprecated()) &&
      std::ranges::count(model_->functions, node.op, &Function::id) == 0) {
    return is_standard_operator(node.op) ? "is not in the model's opset" : "is no ONNX operator";
  }
  for (Attribute attribute : attributes) {
    const auto is_gone = [](const Graph* body) { return body == nullptr || body->is_erased(); };
    if (std::ranges::any_of(attribute.all<Graph*>(), is_gone)) {
      return fmt::format("its {} is null, or went with a node that was refused; build it again",
                         attribute.name);
    }
    if (const auto kind = schema ? schema->attribute_kind(attribute.name) : std::nullopt) {
      attribute.value = in_kind(attribute, *kind);
    }
    node.set_attribute(std::move(attribute));
  }
  if (std::string mixed = schema ? find_mixed_types(node, *schema, *facts_) : ""; !mixed.empty()) {
    return mixed;
  }
  std::string fault = facts_->infer_new(node, opsets());
  fault = fault.empty() ? find_shape_fault(node, *facts_) : fault;
  return fault.empty()
             ? ""
             : fmt::format("{} (its inputs are {})", fault, format_input_types(node, *facts_));
}

Error Builder::invalid_node(const Node& node, const std::string& fault) const {
  return unsupported(
      fmt::format("would need an invalid {} in opset {}: {}", node.op.type, opset(), fault));
}

Exprs Builder::check_or_erase(Node& node, const Attributes& attributes) {
  std::string fault;
  try {
    fault = complete_and_infer(node, attributes);
  } catch (const Error& error) {
    fault = error.cause();
  }
  if (fault.empty()) {
    return exprs(node.outputs());
  }
  added_nodes_.pop_back();
  graph_->erase(node);
  throw invalid_node(node, fault);
}

Exprs Builder::add(const Operator& op, const Exprs& inputs, const Attributes& attributes,
                   size_t output_count) {
  Node& node = add_unchecked(op, inputs, output_count);
  try {
    return check_or_erase(node, attributes);
  } catch (const Error&) {
    // The names of later nodes must not depend on a mistake that was caught.
    --counters_[node.name().substr(0, node.name().rfind('_'))];
    throw;
  }
}

Exprs Builder::add_copy(const Node& node, const Exprs& inputs, const Attributes& changes) {
  Node& copy = add_node(*graph_, node.op, node.name(), inputs);
  copy.unmodelled = node.unmodelled;
  for (size_t slot = 0; slot < node.outputs().size(); ++slot) {
    const Value* const output = node.output(slot);
    copy.set_output(slot,
                    output != nullptr ? &graph_->add_value(fresh_name_(output->name())) : nullptr);
  }
  for (const Attribute& attribute : node.attributes()) {
    if (std::ranges::count(changes, attribute.name, &Attribute::name) == 0) {
      copy.add_attribute(attribute);
    }
  }
  Attributes values = changes;
  std::erase_if(values,
                [](const Attribute& each) { return each.get<std::monostate>() != nullptr; });
  return check_or_erase(copy, values);
}

Expr Builder::add_as(const Node& node, const Operator& op, const Exprs& inputs,
                     const Attributes& attributes, DType dtype) {
  Node& added = add_node(*graph_, op, node.name(), inputs);
  added.unmodelled = node.unmodelled;
  Value& result = graph_->add_value(fresh_name_(node.output(0)->name()));
  added.set_output(0, &result);
  if (is_standard_operator(op)) {
    return check_or_erase(added, attributes).front();
  }
  for (const Attribute& attribute : attributes) {
    added.add_attribute(attribute);
  }
  facts_->assume(result, {.dtype = dtype, .shape = declarable(fact(node.output(0)).type).shape});
  return expr(&result);
}

Graph* Builder::body(const std::vector<ValueType>& input_types, const BuildBody& build) {
  Graph* const outer = graph_;
  const std::string scope = scope_;
  Graph& graph = *(graph_ = &outer->add_subgraph());
  try {
    graph.name = next_name("body");
    Exprs inputs;
    for (const ValueType& type : input_types) {
      Value& value = graph.add_input(
          fresh_name_(fmt::format("{}_input_{}", graph.name, inputs.size())), declarable(type));
      facts_->assume(value, value.type);
      inputs.push_back(expr(&value));
    }
    const Exprs results = build(inputs);
    scope_ = scope;
    for (const Expr& result : results) {
      // A body's outputs must be its own, and distinct.
      const ValueType type = declarable(result.type());
      const Value& value = *result.value();
      const bool is_own = &value.graph() == &graph && !value.is_input() && !is_graph_output(value);
      graph.add_output(*(is_own ? result : op("Identity", {result})).value(), type);
    }
  } catch (...) {
    graph_ = outer;
    scope_ = scope;
    graph.erase_contents();
    throw;
  }
  graph_ = outer;
  return &graph;
}

void Builder::refine_shape(const Expr& x, const Shape& shape) {
  const Fact& known = fact(x.value());
  if (known.constant || known.elements ||
      (known.type.shape && known.type.shape->size() != shape.size())) {
    return;
  }
  ValueType type = known.type;
  bool is_refined = !type.shape;
  std::vector<Dimension>& dimensions = type.shape ? *type.shape : type.shape.emplace(shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] >= 0 && !dimensions[axis].is_fixed()) {
      dimensions[axis] = {.size = shape[axis]};
      is_refined = true;
    }
  }
  if (is_refined) {
    facts_->assume(*x.value(), type);
  }
}

}  // namespace graftwork::rewrite
