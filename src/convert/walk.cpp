#include "convert/walk.h"

#include <fmt/format.h>

#include <algorithm>

#include "convert/complex.h"
#include "internal/base/limits.h"
#include "internal/formats/tensorflow/nodes.h"

namespace graftwork::convert {
namespace {

// A smaller result that is known is stored at once, so that it is not computed again by `fold`.
constexpr uint64_t kLargestStoredResult = 4096;

}  // namespace

const Expr* Scope::find(const Value* value) const {
  for (const Scope* scope = this; scope != nullptr; scope = scope->outer_) {
    if (const auto found = scope->values_.find(value); found != scope->values_.end()) {
      return &found->second;
    }
  }
  return nullptr;
}

const Expr& Scope::at(const Value* value) const {
  const Expr* const found = find(value);
  if (found == nullptr) {
    throw unsupported(fmt::format("reads '{}', which has no value there", value->name()));
  }
  return *found;
}

Walk::Walk(const Model& model, TensorFlowBuilder& builder)
    : builder_(&builder), library_(tf::library_of(model)) {}

std::vector<std::string> Walk::control_operators() {
  return {"Case",        "Const",          "Enter",         "Exit",        "If",
          "LoopCond",    "Merge",          "NextIteration", "Placeholder", "StatelessCase",
          "StatelessIf", "StatelessWhile", "Switch",        "While"};
}

Walk::Values Walk::dependencies_of(const Node& node) {
  if (tf::is_flow_control(node)) {
    return dependencies_of_flow(node);
  }
  if (!has_functions(node)) {
    return {node.inputs().begin(), node.inputs().end()};
  }
  Values needed;
  for (const size_t slot : needed_inputs(node)) {
    needed.push_back(node.input(slot));
  }
  return needed;
}

Exprs Walk::convert(const Values& wanted, Scope& scope) {
  if (depth_ == limits::kGraphNesting) {
    throw Error(ErrorCode::LimitExceeded,
                "has loops and branches over 30 deep, or a function that calls itself");
  }
  ++depth_;
  Values pending(wanted.rbegin(), wanted.rend());
  std::unordered_set<const Node*> begun;
  while (!pending.empty()) {
    const Node* const node = pending.back()->producer();
    if (node == nullptr || scope.find(pending.back()) != nullptr) {
      pending.pop_back();
    } else if (begun.insert(node).second) {
      const Values needed = dependencies_of(*node);
      pending.insert(pending.end(), needed.rbegin(), needed.rend());
    } else {
      convert_node(*node, scope);
      pending.pop_back();
    }
  }
  --depth_;
  Exprs results;
  for (const Value* const value : wanted) {
    results.push_back(scope.at(value));
  }
  return results;
}

/// Whether the failure may well go once an earlier one is mended.
bool Walk::may_follow_from_others(const Error& error, const Node& node, const Scope& scope) {
  const auto is_missing = [&](const Value* input) {
    return scope.find(input) == nullptr || !scope.at(input).is_given();
  };
  if (tf::is_flow_control(node) || has_functions(node)) {
    return true;
  }
  return find_rule(node.op.type) != nullptr &&
         (error.code() == kNotStatic || std::ranges::any_of(node.inputs(), is_missing));
}

void Walk::convert_node(const Node& node, Scope& scope) {
  const int depth = depth_;
  builder_->set_scope(node.name());
  try {
    if (tf::is_flow_control(node)) {
      convert_flow(node, scope);
    } else if (has_functions(node)) {
      convert_functional(node, scope);
    } else if (node.op.type == "Const") {
      scope.bind(node.output(0), convert_constant(node));
    } else {
      apply_rule(node, scope);
    }
  } catch (const Error& error) {
    if (!error.file().empty() || error.code() == ErrorCode::LimitExceeded) {
      throw;
    }
    depth_ = depth;
    if (failures_.empty() || !may_follow_from_others(error, node, scope)) {
      const char* const advice = error.code() == kNotStatic
                                     ? " while converting; the option `input_shapes` may settle it"
                                     : "";
      failures_[{node.op.type, error.cause() + advice}].insert(node.name());
    }
    bind_placeholders(node, scope);
  }
}

Expr Walk::convert_constant(const Node& node) {
  auto found = constants_.find(&node);
  if (found == constants_.end()) {
    const Tensor tensor = tf::constant_value(node.output(0)).value_or(Tensor());
    if (const tf::Type type = tf::type_in(node, "dtype"); tf::from_dtype(tensor.dtype()) != type) {
      throw unsupported(fmt::format("is of type {}, which ONNX lacks", tf::name_of(type)));
    }
    if (kind_of(tensor.dtype()) == DTypeKind::Complex) {
      return complex_constant(*builder_, tensor);
    }
    found = constants_.emplace(&node, builder_->constant(tensor)).first;
    builder_->give_name(found->second, node.output(0)->name());
  }
  return found->second;
}

void Walk::apply_rule(const Node& node, Scope& scope) {
  const Rule* const rule = find_rule(node.op.type);
  if (rule == nullptr) {
    throw unsupported("is not supported");
  }
  Call call = {node, {}, *builder_};
  for (const Value* const input : node.inputs()) {
    call.inputs.push_back(scope.at(input));
    if (!call.inputs.back().is_given()) {
      throw unsupported("reads an output that has no counterpart in ONNX");
    }
  }
  Exprs outputs = apply_to_complex(*rule, call);
  outputs.resize(node.outputs().size());
  for (size_t port = 0; port < outputs.size(); ++port) {
    Expr& output = outputs[port];
    if (output.is_given() && notes_of(output).is_plain()) {
      output = cast(output, tf::to_dtype(tf::type_of(*node.output(port))));
      const std::optional<Tensor> known = output.constant();
      if (known && known->byte_size() <= kLargestStoredResult &&
          output.value()->producer() != nullptr) {
        output = builder_->constant(*known);
      }
    }
    builder_->give_name(output, node.output(port)->name());
    scope.bind(node.output(port), output);
  }
}

void Walk::bind_placeholders(const Node& node, Scope& scope) {
  for (const Value* const output : node.outputs()) {
    Expr placeholder;
    try {
      placeholder = builder_->input(builder_->reserve("missing"), tf::stated_type(*output));
    } catch (const Error&) {
      placeholder = {};  // It is of a type that ONNX lacks.
    }
    scope.bind(output, placeholder);
  }
}

}  // namespace graftwork::convert
