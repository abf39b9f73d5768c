#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "freeze/context.h"
#include "freeze/evaluate.h"
#include "graftwork/graph/edit.h"

namespace graftwork::freezing {
namespace {

using namespace tf;

// A result may be this much larger than what it is made from, and a shared weight this small be
// stored a second time.
constexpr uint64_t kNegligibleBytes = 4096;

// A read recurses through the lazy steps behind it, so a longer chain is cut by storing a result.
constexpr int kLongestLazyChain = 8;

/// One sweep, in which each node sees its sources already simplified.
class Simplifier {
 public:
  Simplifier(Scope& scope, Context& context) : scope_(&scope), context_(&context) {}

  void run() {
    for (Node* node : execution_order(*scope_->graph)) {
      drop_redundant_control_inputs(*node);
      if (scope_->roots.contains(node->name()) || !bypass(*node)) {
        note_effects(fold(*node));
      }
    }
  }

  /// Whether waiting for the node means anything: it, or one before it, has an effect or decides
  /// whether later ones run.
  bool has_effects(const Node* node) const { return with_effects_.contains(node); }

 private:
  void note_effects(const Node& node) {
    const auto follows_effects = [&](const Value* input) { return has_effects(input->producer()); };
    const bool only_names_a_resource = is_variable(node) || is_fixed_table(node);
    if ((is_stateful(node) && !only_names_a_resource) || is_flow_control(node) ||
        !node.control_inputs().empty() || std::ranges::any_of(node.inputs(), follows_effects)) {
      with_effects_.insert(&node);
    }
  }

  static void set_control_inputs(Node& node, const std::vector<Node*>& wanted) {
    node.clear_control_inputs();
    std::unordered_set<const Node*> seen;
    for (Node* const earlier : wanted) {
      if (seen.insert(earlier).second) {
        node.add_control_input(*earlier);
      }
    }
  }

  void drop_redundant_control_inputs(Node& node) const {
    std::vector<Node*> kept;
    std::ranges::copy_if(node.control_inputs(), std::back_inserter(kept),
                         [&](const Node* earlier) { return has_effects(earlier); });
    set_control_inputs(node, kept);
  }

  /// Returns whether the node is gone.
  bool bypass(Node& node) const {
    const bool hands_on =
        is_any_of(node, {"Identity", "IdentityN", "Snapshot", "StopGradient", "PreventGradient"});
    if (!hands_on || !node.control_inputs().empty() ||
        node.inputs().size() != node.outputs().size() ||
        std::ranges::any_of(node.outputs(),
                            [](const Value* each) { return is_graph_output(*each); })) {
      return false;
    }
    // A control edge cannot leave one side of a Switch but through such a node.
    const auto comes_from_flow = [](const Value* input) {
      return input->producer() != nullptr && is_flow_control(*input->producer());
    };
    if (!node.control_users().empty() && std::ranges::any_of(node.inputs(), comes_from_flow)) {
      return false;
    }
    for (size_t port = 0; port < node.outputs().size(); ++port) {
      node.output(port)->replace_uses_with(*node.input(port));
      for (Node* const later : node.control_users()) {
        if (Node* const source = node.input(port)->producer(); has_effects(source)) {
          later->add_control_input(*source);
        }
      }
    }
    node.graph().erase(node);
    return true;
  }

  static bool is_worth_storing(const Tensor& result, const Node& node) {
    uint64_t freed = 0;
    for (const Value* const input : node.inputs()) {
      const auto is_own = [&](const Use& use) { return use.node == &node; };
      if (std::ranges::all_of(input->uses(), is_own)) {
        freed += constant_value(input).value_or(Tensor()).byte_size();
      }
    }
    return result.byte_size() <= freed + kNegligibleBytes;
  }

  /// Returns the node, or the constant that takes its place.
  Node& fold(Node& node) {
    std::optional<Tensor> result = evaluate(node);
    if (!result || !is_worth_storing(*result, node)) {
      return node;
    }
    std::vector<Node*> controls(node.control_inputs().begin(), node.control_inputs().end());
    const std::vector<Value*> operands(node.inputs().begin(), node.inputs().end());
    int depth = 1;
    for (const Value* const input : operands) {
      std::ranges::copy(input->producer()->control_inputs(), std::back_inserter(controls));
      depth = std::max(depth, lazy_depths_[input] + 1);
    }
    if (depth > kLongestLazyChain || result->byte_size() <= kNegligibleBytes) {
      result = context_->store.keep(*result);
      depth = 0;
    }
    Node& constant =
        replace_node(node, "Const", {}, constant_attributes(*result, type_of(*node.output(0))));
    set_control_inputs(constant, controls);
    lazy_depths_[constant.output(0)] = depth;
    ++context_->report.folded_nodes;
    return constant;
  }

  Scope* scope_;
  Context* context_;
  std::unordered_set<const Node*> with_effects_;
  std::unordered_map<const Value*, int> lazy_depths_;
};

}  // namespace

void simplify(Scope& scope, Context& context) {
  do {
    inline_calls(*scope.graph, execution_order(*scope.graph), context);
    remove_unneeded(scope);
    Simplifier simplifier(scope, context);
    simplifier.run();
    std::erase_if(scope.roots, [&](const std::string& name) {
      return !simplifier.has_effects(scope.graph->find_node(name));
    });
    remove_unneeded(scope);
  } while (fold_branches(scope, context));
  scope.graph->reorder(execution_order(*scope.graph));
}

void simplify(Function& function, Context& context) {
  Scope scope = Scope::of(function);
  for (const Node& node : function.body->nodes()) {
    if (writes_variable(node, 0)) {
      scope.roots.insert(node.name());
    }
  }
  simplify(scope, context);
  set_control_outputs(function, scope.root_nodes());
}

}  // namespace graftwork::freezing
