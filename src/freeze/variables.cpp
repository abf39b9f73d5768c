#include "freeze/variables.h"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>

#include "freeze/moving_averages.h"
#include "graftwork/graph/edit.h"
#include "internal/base/limits.h"

namespace graftwork::freezing {
namespace {

using namespace tf;

struct Variable {
  std::string name;
  Type type = Type::Invalid;
  Shape shape;
  bool is_resource = false;
  const Value* constant = nullptr;
  bool is_seed = false;

  struct RemovedUpdate {
    std::string node;
    const Node* holder = nullptr;  ///< It, or the node of the main graph that it lies in.
    bool is_conditional = false;
  };
  std::vector<RemovedUpdate> removed_updates;
};

/// The values that were a variable's handle or a reference to it, and now hold its tensor.
using Carriers = std::unordered_map<const Value*, Variable*>;

Error refusal(const Variable& variable, const std::string& cause) {
  return {ErrorCode::Unsupported, cause, {}, describe("variable", variable.name)};
}

// A write becomes a node of this operator, in case it lies in a branch that turns out to be dead.
constexpr const char* kWrite = "_ForbiddenWrite";

Error written_by(const std::string& variable, const std::string& node) {
  return {
      ErrorCode::Unsupported,
      fmt::format(
          "is written by {}, which the outputs depend on, so the graph cannot be frozen; {}", node,
          variable.find("seed_generator") != std::string::npos
              ? "Keras's model.export leaves random layers on, so convert the .keras file, or "
                "export "
                "model(x, training=False) with a keras.export.ExportArchive"
              : "choose others with the option `outputs`; the option `signature` chooses another "
                "signature"),
      {},
      describe("variable", variable)};
}

Node& replace_with_identity(Node& node, Type type) {
  return replace_node(node, "Identity", {node.input(0)}, {type_attribute("T", type)});
}

/// Where a graph lies in the model.
struct GraphLocation {
  CallerFacts caller_facts;
  const Node* holder = nullptr;
  bool is_in_branch = false;
  int depth = 0;
  std::set<std::string> roots;
  std::set<size_t> unused_results;
};

class VariableReplacer {
 public:
  VariableReplacer(Graph& graph, Carriers carriers, Context& context, GraphLocation location)
      : graph_(&graph),
        carriers_(std::move(carriers)),
        context_(&context),
        location_(std::move(location)) {}

  /// Returns the variable that each of the graph's outputs now holds, or null.
  std::vector<Variable*> run() && {
    for (Node* const node : execution_order(*graph_)) {
      const auto carrier = std::ranges::find_if(
          node->inputs(), [&](const Value* input) { return carriers_.contains(input); });
      if (carrier != node->inputs().end()) {
        rewrite(*node, *carriers_.at(*carrier));
      }
    }
    if (location_.depth != 0 && !removed_updates_.empty()) {
      remove_unneeded(Scope{graph_, location_.roots});
    }
    for (const auto& [node, variable] : removed_updates_) {
      const auto is_read_here = [&](const Value* input) {
        return variables_in(std::span(&input, 1)).front() == variable &&
               is_needed_as_data(*input, location_.unused_results);
      };
      if ((!node->is_erased() && is_needed_as_data(*node->output(0), location_.unused_results)) ||
          std::ranges::any_of(graph_->inputs(), is_read_here)) {
        throw written_by(variable->name, describe("node", node->name()));
      }
    }
    return variables_in(graph_->outputs());
  }

 private:
  std::vector<Variable*> variables_in(std::span<const Value* const> values) const {
    std::vector<Variable*> variables;
    for (const Value* const value : values) {
      const auto found = carriers_.find(value);
      variables.push_back(found == carriers_.end() ? nullptr : found->second);
    }
    return variables;
  }

  void rewrite(Node& node, Variable& first) {
    const std::vector<Variable*> variables = variables_in(node.inputs());
    for (size_t slot = 0; slot < variables.size(); ++slot) {
      if (variables[slot] != nullptr && writes_variable(node, slot)) {
        remove_update(node, *variables[slot]);
        return;
      }
    }
    const bool hands_on = first.is_resource ? is_flow_control(node) || node.op.type == "Identity"
                                            : plain_operator(node) != node.op.type;
    if (hands_on) {
      pass_on(node, first);
    } else if (is_any_of(node, {"VarIsInitializedOp", "IsVariableInitialized"})) {
      Node* const source = node.input(0)->producer();
      const Tensor yes = Tensor::from_numbers(DType::Bool, {}, std::vector{1.0});
      Node& constant = replace_node(node, "Const", {}, constant_attributes(yes, Type::Bool));
      if (source != nullptr) {
        constant.add_control_input(*source);
      }
    } else if (std::ranges::any_of(variables, [](const Variable* each) {
                 return each != nullptr && each->is_resource;
               })) {
      rewrite_use_of_handle(node, first, variables);
    }
  }

  void pass_on(Node& node, Variable& variable) {
    node.op.type = std::string(plain_operator(node));
    node.set_attribute(type_attribute("T", variable.type));
    node.remove_attribute("_output_shapes");
    for (const Value* const output :
         node.outputs().first(node.op.type == "Merge" ? 1 : node.outputs().size())) {
      carriers_.emplace(output, &variable);
    }
  }

  void rewrite_use_of_handle(Node& node, const Variable& first,
                             const std::vector<Variable*>& variables) {
    const Attribute indices = type_attribute("Tindices", type_in(node, "Tindices"));
    if (node.op.type == "ReadVariableOp") {
      replace_with_identity(node, first.type);
    } else if (node.op.type == "DisableCopyOnRead") {
      replace_node(node, "NoOp", {}, {});
    } else if (node.op.type == "VariableShape") {
      replace_node(
          node, "Shape", {node.input(0)},
          {type_attribute("T", first.type), type_attribute("out_type", type_in(node, "out_type"))});
    } else if (node.op.type == "ResourceGatherNd") {
      replace_node(node, "GatherNd", {node.input(0), node.input(1)},
                   {type_attribute("Tparams", first.type), indices});
    } else if (node.op.type == "ResourceGather") {
      const auto batch_axes = node.attribute_or<int64_t>("batch_dims", 0);
      replace_node(node, "GatherV2", {node.input(0), node.input(1), add_axis(node, batch_axes)},
                   {type_attribute("Tparams", first.type),
                    indices,
                    type_attribute("Taxis", Type::Int32),
                    {.name = "batch_dims", .value = batch_axes}});
    } else if (node.op.type == "IdentityN") {
      retype_list(node, "T", variables);
      note_outputs(node, variables);
    } else if (is_any_of(node, {"While", "StatelessWhile"})) {
      rewrite_loop(node, variables);
    } else if (is_any_of(node, {"If", "StatelessIf", "Case", "StatelessCase"})) {
      rewrite_branches(node, {variables.begin() + 1, variables.end()});
    } else if (is_any_of(node, {"PartitionedCall", "StatefulPartitionedCall"})) {
      retype_list(node, "Tin", variables);
      retype_results(node, specialize(node, "f", variables));
    } else {
      throw refusal(first, fmt::format("is given to {}, which cannot take a constant instead",
                                       describe(node)));
    }
  }

  /// In a loop of Enter and Switch nodes, a constant must wait for something in that loop.
  Value* add_axis(Node& gather, int64_t axis) const {
    const Tensor tensor =
        Tensor::from_numbers(DType::Int32, {}, std::vector{static_cast<double>(axis)});
    Node& constant = add_node(*graph_, "Const", gather.name() + "/axis", {},
                              constant_attributes(tensor, Type::Int32), &gather);
    if (Node* const source = gather.input(0)->producer()) {
      constant.add_control_input(*source);
    }
    return constant.output(0);
  }

  static void retype_list(Node& node, const char* name, const std::vector<Variable*>& variables) {
    std::vector<Type> types = types_in(*node.attribute(name));
    for (size_t index = 0; index < std::min(types.size(), variables.size()); ++index) {
      types[index] = variables[index] != nullptr ? variables[index]->type : types[index];
    }
    node.set_attribute(types_attribute(name, types));
    node.remove_attribute("_output_shapes");
    node.remove_attribute("_read_only_resource_inputs");
  }

  void note_outputs(Node& node, const std::vector<Variable*>& variables) {
    std::vector<PartialShape> shapes = shapes_in(node, "output_shapes");
    for (size_t port = 0; port < std::min(node.outputs().size(), variables.size()); ++port) {
      if (variables[port] == nullptr) {
        continue;
      }
      carriers_.emplace(node.output(port), variables[port]);
      if (port < shapes.size()) {
        shapes[port] = variables[port]->shape;
      }
    }
    if (!shapes.empty()) {
      node.set_attribute(shapes_attribute("output_shapes", shapes));
    }
  }

  GraphLocation location_of(const Function& function, const Node& user) const {
    const bool is_branch = is_any_of(user, {"If", "StatelessIf", "Case", "StatelessCase"});
    GraphLocation location = {{&context_->library()},
                              location_.holder != nullptr ? location_.holder : &user,
                              location_.is_in_branch || is_branch,
                              location_.depth + 1,
                              Scope::of(function).roots};
    for (size_t port = 0; is_branch && port < user.outputs().size(); ++port) {
      if (!is_needed_as_data(*user.output(port), location_.unused_results)) {
        location.unused_results.insert(port);
      }
    }
    size_t slot = 1;
    for (const Value* const input :
         function.body->inputs().first(is_branch ? function.body->inputs().size() : 0)) {
      if (is_statistic(*user.input(slot++), location_.caller_facts)) {
        location.caller_facts.statistics.insert(input);
      }
    }
    return location;
  }

  /// Gives the attribute copies of its functions that take tensors for those handles. Returns the
  /// variables among the results of the last.
  std::vector<Variable*> specialize(Node& node, const char* name,
                                    const std::vector<Variable*>& arguments) {
    const Attribute* const attribute = node.attribute(name);
    if (attribute == nullptr) {
      return {};
    }
    if (location_.depth == limits::kCallDepth) {
      throw Error(ErrorCode::LimitExceeded, "calls itself, or functions over 100 deep", {},
                  describe(node));
    }
    std::vector<std::string> names;
    std::vector<Variable*> results;
    for (const std::string& original : functions_in(*attribute)) {
      Function& function = context_->copy_function(original, node);
      forget_input_notes(function);
      Graph& body = *function.body;
      Carriers inner;
      for (size_t index = 0; index < std::min(arguments.size(), body.inputs().size()); ++index) {
        if (Value* const input = body.inputs()[index]; arguments[index] != nullptr) {
          input->type = retyped_argument(input->type, arguments[index]->type);
          inner.emplace(input, arguments[index]);
        }
      }
      results =
          VariableReplacer(body, std::move(inner), *context_, location_of(function, node)).run();
      for (size_t index = 0; index < results.size(); ++index) {
        if (results[index] != nullptr) {
          body.output_type(index) = retyped_argument(body.output_type(index), results[index]->type);
        }
      }
      names.push_back(function.id.type);
    }
    node.set_attribute(with_functions(*attribute, names));
    return results;
  }

  void rewrite_loop(Node& node, const std::vector<Variable*>& variables) {
    retype_list(node, "T", variables);
    specialize(node, "cond", variables);
    specialize(node, "body", variables);
    note_outputs(node, variables);
  }

  void rewrite_branches(Node& node, const std::vector<Variable*>& arguments) {
    retype_list(node, "Tin", arguments);
    specialize(node, "then_branch", arguments);
    retype_results(node, specialize(node, node.op.type.ends_with("If") ? "else_branch" : "branches",
                                    arguments));
  }

  void retype_results(Node& node, const std::vector<Variable*>& results) {
    retype_list(node, "Tout", results);
    note_outputs(node, results);
  }

  /// The update's node stays as an Identity, since others may wait for it in its branch.
  void remove_update(Node& node, Variable& variable) {
    const auto is_variable = [&](const Value* value) {
      const auto found = carriers_.find(value);
      return found != carriers_.end() && found->second == &variable;
    };
    const std::optional<AverageUpdate> update =
        variable.is_seed ? AverageUpdate()
                         : as_average_update(node, location_.caller_facts, is_variable);
    if (!update) {
      node.set_attribute({.name = "variable", .value = variable.name});
      node.set_attribute({.name = "writer", .value = describe(node)});
      node.op.type = kWrite;
      return;
    }
    const std::string name = describe(node);
    const Node& identity = replace_with_identity(node, variable.type);
    removed_updates_.emplace_back(&identity, &variable);
    variable.removed_updates.push_back(
        {name, location_.holder != nullptr ? location_.holder : &identity,
         !variable.is_seed && (update->is_conditional || location_.is_in_branch)});
    ++context_->report.removed_updates;
  }

  Graph* graph_;
  Carriers carriers_;
  Context* context_;
  GraphLocation location_;
  std::vector<std::pair<const Node*, const Variable*>> removed_updates_;
};

Variable make_constant(Node& node) {
  const auto shared_name = node.attribute_or<std::string>("shared_name", "");
  Variable variable = {.name = shared_name.empty() ? node.name() : shared_name,
                       .type = type_in(node, "dtype"),
                       .is_resource = node.op.type == "VarHandleOp",
                       .is_seed = is_seed(node)};
  if (node.attribute(kRestoredValue) == nullptr) {
    throw refusal(
        variable,
        "has no value: no checkpoint restores it; name the checkpoint with the option `ckpt`");
  }
  const Tensor tensor = node.attribute_or(kRestoredValue, Constant()).tensor;
  if (!tensor.is_readable()) {
    tensor.source()->read_string(0, 1);  // It throws the reason.
  }
  variable.shape = tensor.shape();
  variable.constant =
      replace_node(node, "Const", {}, constant_attributes(tensor, variable.type)).output(0);
  return variable;
}

}  // namespace

void require_no_writes(const Model& model) {
  for (const Graph* const graph : all_graphs(model)) {
    for (const Node& node : graph->nodes()) {
      if (node.op.type == kWrite) {
        throw written_by(node.attribute_or<std::string>("variable", ""),
                         node.attribute_or<std::string>("writer", ""));
      }
    }
  }
}

void replace_variables(const Scope& scope, Context& context) {
  std::deque<Variable> variables;
  Carriers carriers;
  for (Node* const node : execution_order(*scope.graph)) {
    if (is_variable(*node)) {
      Variable& variable = variables.emplace_back(make_constant(*node));
      carriers.emplace(variable.constant, &variable);
      ++context.report.variables;
      context.report.variable_bytes += dense_byte_size(to_dtype(variable.type), variable.shape);
    }
  }
  Graph& graph = *scope.graph;
  const std::vector<Variable*> results =
      VariableReplacer(graph, std::move(carriers), context, {{&context.library()}}).run();
  for (size_t index = 0; index < results.size(); ++index) {
    if (results[index] != nullptr) {
      graph.output_type(index) = to_value_type(results[index]->type, results[index]->shape);
    }
  }
  remove_unneeded(scope);
  // An average that is updated in the very runs that use it is state, not a statistic.
  for (const Variable& variable : variables) {
    for (const auto& [node, holder, is_conditional] : variable.removed_updates) {
      if (is_needed_as_data(*variable.constant) &&
          !(is_conditional && is_read_only_in_other_branches(*variable.constant, *holder))) {
        throw written_by(variable.name, node);
      }
    }
  }
}

}  // namespace graftwork::freezing
