#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>

#include "freeze/context.h"
#include "graftwork/graph/names.h"
#include "internal/base/limits.h"

namespace graftwork::freezing {
namespace {

using namespace tf;

/// The call's node stays, to hand on the results once the body's effects are done.
class Inliner {
 public:
  /// Where there are Switch and Enter nodes, a body's constants must be tied to the call's branch
  /// or loop.
  Inliner(Node& call, const Function& callee, bool has_flow_control)
      : call_(&call), callee_(&callee), graph_(&call.graph()), ties_constants_(has_flow_control) {}

  /// Returns the new nodes.
  std::vector<Node*> run() && {
    const Graph& body = *callee_->body;
    if (call_->inputs().size() != body.inputs().size() ||
        call_->outputs().size() != body.outputs().size()) {
      throw Error(ErrorCode::InvalidInput,
                  fmt::format("has other inputs or outputs than its function '{}'", body.name), {},
                  describe(*call_));
    }
    const Attribute* const function = call_->attribute("f");
    parameters_ = call_->op.type == body.name
                      ? std::vector(call_->attributes().begin(), call_->attributes().end())
                      : function_attributes(*function, 0);
    Node* const entry = bind_inputs();
    std::vector<Node*> copies;
    for (const Node& node : body.nodes()) {
      copies.push_back(&copy(node));
    }
    for (const Node& node : body.nodes()) {
      connect(node, entry);
    }
    hand_on_results();
    return copies;
  }

 private:
  std::string inner_name(const std::string& name) const { return call_->name() + "/" + name; }

  /// Returns the node that everything in the body must wait for, if anything must.
  Node* bind_inputs() {
    const bool waits = ties_constants_ || !call_->control_inputs().empty();
    Node* const entry =
        waits ? &add_node(*graph_, "NoOp", inner_name("entry"), {}, {}, call_) : nullptr;
    const auto wait_for_controls = [&](Node& node) {
      for (Node* const earlier : call_->control_inputs()) {
        node.add_control_input(*earlier);
      }
    };
    for (const Value* const input : callee_->body->inputs()) {
      Value* argument = call_->input(values_.size());
      if (waits) {
        Node& gate = add_node(*graph_, "Identity", inner_name("input"), {argument},
                              {type_attribute("T", base_of(type_of(*argument)))}, call_);
        wait_for_controls(gate);
        argument = gate.output(0);
        if (ties_constants_) {
          entry->add_control_input(gate);
        }
      }
      values_.emplace(input, argument);
    }
    if (waits) {
      wait_for_controls(*entry);
    }
    return entry;
  }

  Node& copy(const Node& node) {
    const bool is_main_graph = graph_->name.empty();
    if (is_main_graph && node.attribute(kUnknownOutputs) != nullptr && !node.outputs().empty()) {
      throw Error(ErrorCode::Unsupported,
                  "cannot be taken out of its function: the file does not describe its operator",
                  {}, describe(node));
    }
    Node& copy = graph_->add_node(node.op, free_node_name(inner_name(node.name()), *graph_), call_);
    for (Attribute attribute : node.attributes()) {
      const auto given = std::ranges::find(parameters_, attribute.reference, &Attribute::name);
      if (!attribute.reference.empty() && given != parameters_.end()) {
        attribute = {attribute.name, given->value, given->reference, given->unmodelled};
      } else if (attribute.name == "frame_name") {
        attribute.value = inner_name(node.attribute_or<std::string>("frame_name", ""));
      }
      copy.add_attribute(std::move(attribute));
    }
    for (const Value* const output : node.outputs()) {
      const size_t port = copy.outputs().size();
      const std::string name = is_main_graph
                                   ? output_name(copy, port)
                                   : copy.name() + output->name().substr(node.name().size());
      copy.set_output(port, values_[output] = &graph_->add_value(name));
    }
    return *(nodes_[&node] = &copy);
  }

  Value* copy_of(const Value* value) const {
    const auto found = values_.find(value);
    if (found == values_.end()) {
      throw Error(ErrorCode::InvalidInput,
                  fmt::format("nothing makes its tensor '{}'", value->name()), {},
                  describe("function", callee_->id.type));
    }
    return found->second;
  }

  void connect(const Node& node, Node* entry) {
    Node& copy = *nodes_.at(&node);
    for (const Value* const input : node.inputs()) {
      copy.set_input(copy.inputs().size(), copy_of(input));
    }
    for (const Node* const earlier : node.control_inputs()) {
      copy.add_control_input(*nodes_.at(earlier));
    }
    if (entry != nullptr && node.inputs().empty() && node.control_inputs().empty()) {
      copy.add_control_input(*entry);
    }
  }

  void hand_on_results() {
    std::vector<Value*> results;
    std::vector<Type> types;
    for (const Value* const output : callee_->body->outputs()) {
      const Type declared = argument_type(callee_->body->output_type(results.size()));
      results.push_back(copy_of(output));
      types.push_back(declared != Type::Invalid ? declared : base_of(type_of(*results.back())));
    }
    std::vector<Node*> effects = control_outputs(*callee_);
    for (Node& node : callee_->body->nodes()) {
      if (writes_variable(node, 0)) {
        effects.push_back(&node);  // An early function lists none, and its writes all run.
      }
    }
    for (const Node* const effect : effects) {
      call_->add_control_input(*nodes_.at(effect));
    }
    if (results.empty()) {
      replace_node(*call_, "NoOp", {}, {});
    } else if (results.size() == 1) {
      replace_node(*call_, "Identity", results, {type_attribute("T", types.front())});
    } else {
      replace_node(*call_, "IdentityN", results, {types_attribute("T", types)});
    }
  }

  Node* call_;
  const Function* callee_;
  Graph* graph_;
  bool ties_constants_;
  std::vector<Attribute> parameters_;
  std::unordered_map<const Value*, Value*> values_;
  std::unordered_map<const Node*, Node*> nodes_;
};

/// Whether TensorFlow may have no kernel of its own for the node.
bool needs_compiler(const Node& node) {
  // A Conv3D may have groups, which only shapes would tell.
  const bool slides = node.op.type.find("Conv") != std::string::npos ||
                      node.op.type.find("Pool") != std::string::npos;
  return node.op.type.starts_with("Xla") || node.op.type == "Conv3D" ||
         (slides && node.attribute_or<std::string>("data_format", "").starts_with("NC"));
}

bool needs_compiler(const Function& function, const Library& library) {
  std::vector<const Function*> reached = {&function};
  for (size_t visited = 0; visited < reached.size();) {
    for (const Node& node : reached[visited++]->body->nodes()) {
      if (needs_compiler(node)) {
        return true;
      }
      for (const std::string& name : functions_used_by(node, library)) {
        const auto used = library.find(name);
        if (used != library.end() && std::ranges::count(reached, used->second) == 0) {
          reached.push_back(used->second);
        }
      }
    }
  }
  return false;
}

}  // namespace

void inline_calls(Graph& graph, const std::vector<Node*>& nodes, Context& context) {
  const bool has_flow_control = std::ranges::any_of(graph.nodes(), is_flow_control);
  std::vector<std::pair<Node*, int>> pending;  // Each with the depth of the calls that made it.
  for (Node* const node : nodes) {
    pending.emplace_back(node, 0);
  }
  while (!pending.empty()) {
    const auto [node, depth] = pending.back();
    pending.pop_back();
    const Function* const callee = callee_of(*node, context.library());
    const bool may_stay = context.options.keeps_compiled_calls &&
                          node->attribute_or<int64_t>("_XlaMustCompile", 0) != 0;
    if (callee == nullptr || (may_stay && needs_compiler(*callee, context.library()))) {
      continue;
    }
    if (depth == limits::kCallDepth || callee->body.get() == &graph) {
      throw Error(ErrorCode::LimitExceeded, "calls itself, or functions over 100 deep", {},
                  describe("function", callee->id.type));
    }
    context.count_new_nodes(callee->body->node_count(), *node);
    ++context.report.inlined_calls;
    for (Node* const added : Inliner(*node, *callee, has_flow_control).run()) {
      pending.emplace_back(added, depth + 1);
    }
  }
}

}  // namespace graftwork::freezing
