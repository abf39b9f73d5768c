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

namespace graftwork::network {

/// "gpt2.cpp:42". The folders are left out, so that a model does not depend on where it was built.
std::string format_location(const Location& where);

Error mistake(const Location& where, const std::string& cause, const std::string& subject = {});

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
  Layer handle(Node* node) { return {weak_from_this(), node}; }

  /// Throws unless the handle is of this network and still stands for something.
  Value& unwrap(const Variable& variable, const Location& where) const;
  Node& unwrap(const Layer& layer, const Location& where) const;

  /// As `unwrap`, and it must be in scope in the graph being built. Null if it is left out.
  Value* operand(const Variable& variable, const Location& where) const;

  /// `wanted`, or that with a number after it.
  std::string free_name(const std::string& wanted) const;

  /// "module/stem_N", for the first N that is free.
  std::string next_name(const std::string& stem);

  /// An unchecked node with new outputs, to be given to `commit` or `discard`.
  Node& draft(const Operator& op, const Network::Variables& inputs, size_t output_count,
              const Location& where);
  Layer commit(Node& node, const Location& where);
  void discard(Node& node);

  Value& add_value(Graph& into, const std::string& name);
  void record(Node& node, const std::string& module);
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
  Graph* graph;  ///< The one being built: the main graph, or a body.
  std::vector<Frame> frames = {{}};

  std::unordered_map<std::string, uint64_t> counters;
  std::unordered_map<std::string, Node*> nodes_by_name;  ///< In any graph. They may be erased.
  std::unordered_map<std::string, Value*> inner_values;  ///< Those of subgraphs, likewise.
  std::unordered_map<const Node*, NodeRecord> records;
  std::vector<Node*> history;  ///< By serial.
  size_t loaded_nodes = 0;
  std::map<std::string, std::vector<Node*>> nodes_by_module;
  std::unordered_set<const Value*> outputs;
  std::unordered_set<const Value*> built_constants;
  std::unordered_map<std::string, Value*> small_constants;  ///< By type and bytes.

  std::map<std::string, Parameter> parameters;
  std::optional<TensorMap> checkpoint;
  std::optional<std::string> checkpoint_config;
  std::set<std::string> enabled_plugins;
  std::vector<std::pair<ProfileSpec, std::string>> profile_specs;  ///< Each with its location.
};

}  // namespace graftwork::network
