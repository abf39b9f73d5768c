#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "graftwork/formats/onnx/inference.h"
#include "graftwork/network/network.h"
#include "internal/plugin/nodes.h"
#include "network/network_builder.h"

namespace graftwork::network {

/// "gpt2.cpp:42". The folders are left out, so that a model does not depend on where it was built.
std::string format_location(const Location& where);

Error usage_error(const Location& where, const std::string& cause, const std::string& subject = {});

/// Whether other values in it might give something another shape. O(uses).
bool values_may_decide_shapes(const Value& value, const Inference& types);

/// Everything behind a `Network` and its handles.
struct State : std::enable_shared_from_this<State> {
  struct Frame {
    std::string module;
    DType dtype = DType::Float32;
  };

  struct NodeRecord {
    uint64_t serial = 0;

    /// Never less than that of a node that it reads from.
    uint64_t depth = 0;
  };

  struct Parameter {
    Value* value = nullptr;
    ParameterOptions options;
  };

  explicit State(Model loaded);

  Variable handle(Value* value) { return {weak_from_this(), value}; }
  Variable handle(const rewrite::Expr& x) { return handle(x.value()); }
  Network::Variables handle(const rewrite::Exprs& exprs);
  Layer handle(Node* node) { return {weak_from_this(), node}; }

  /// Throws if the variable is empty, or its network is gone.
  static State& of(const Variable& variable, const Location& where);

  /// Throws unless the handle is of this network and still stands for something.
  Value& unwrap(const Variable& variable, const Location& where) const;
  Node& unwrap(const Layer& layer, const Location& where) const;

  /// As `unwrap`, and it must be in scope in the graph being built. It may be left out.
  rewrite::Expr operand(const Variable& variable, const Location& where);
  rewrite::Exprs operands(const Network::Variables& variables, const Location& where);

  /// The builder, set to name what it adds after the current module and that line.
  NetworkBuilder& builder_at(const Location& where);

  /// Calls `add_nodes`, which uses the builder. An error gets the user's line.
  template <typename AddNodes>
  auto build(const Location& where, const AddNodes& add_nodes) {
    builder_at(where);
    try {
      return handle(add_nodes());
    } catch (const Error& error) {
      throw usage_error(where, error.cause(), error.subject());
    }
  }

  /// `wanted`, or that with a number after it.
  std::string free_name(const std::string& wanted) const;

  void record(Node& node, const std::string& module);
  void record(Value& value);
  uint64_t depth_of(const Value& value) const;

  /// Sorts the model and infers all of it anew.
  void infer_all();

  /// Makes an edit and updates every type. If that leaves a node invalid, undoes it and throws.
  void change_shapes(const std::function<void()>& edit, const std::function<void()>& undo,
                     const std::string& location);

  /// Erases the node, and the initializers that only it used.
  static void erase(Node& node);

  Model model;
  std::unique_ptr<Inference> types;
  PluginNodes plugin_nodes;
  NetworkBuilder builder;
  std::vector<Frame> frames = {{}};

  std::unordered_map<std::string, Node*> nodes_by_name;  ///< In any graph. They may be erased.
  std::unordered_map<std::string, Value*> inner_values;  ///< Those of subgraphs, likewise.
  std::unordered_map<const Node*, NodeRecord> records;
  std::map<std::string, std::vector<Node*>> nodes_by_module;
  std::unordered_set<const Value*> outputs;

  std::map<std::string, Parameter> parameters;
  std::optional<TensorMap> checkpoint;
  std::optional<std::string> checkpoint_config;
  std::set<std::string> enabled_plugins;
  std::vector<std::pair<ProfileSpec, std::string>> profile_specs;  ///< Each with its location.
};

/// Gives the variables to a function of the builder's vocabulary, and returns its results.
template <typename Function, typename... Rest>
auto compute(const Location& where, const Function& function, const Variable& first,
             const Rest&... rest) {
  State& state = State::of(first, where);
  return state.build(
      where, [&] { return function(state.operand(first, where), state.operand(rest, where)...); });
}

/// As `compute`, or the plugin if it is enabled. An input that is left out is not the plugin's.
template <typename Function, typename... Rest>
Variable plugin_or(const PluginSpec& plugin, const Location& where, const Function& function,
                   const Variable& x, const Rest&... rest) {
  Network::Variables inputs = {x, rest...};
  std::erase(inputs, Variable());
  const auto build = [&] { return Network::Variables{compute(where, function, x, rest...)}; };
  return x.network(where).plugin_or(plugin, inputs, build, where).front();
}

/// As `compute`, for two operands of which one is a variable.
Variable combine(rewrite::Expr (*function)(const rewrite::Operand&, const rewrite::Operand&),
                 const Operand& left, const Operand& right);

}  // namespace graftwork::network
