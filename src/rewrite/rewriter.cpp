#include "internal/rewrite/rewriter.h"

#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <ranges>
#include <unordered_set>

#include "graftwork/formats/onnx/check.h"
#include "internal/formats/onnx/schema.h"
#include "rewrite/rule_index.h"

namespace graftwork::rewrite {
namespace {

// Far more than rules need that make progress.
constexpr uint64_t kRewritesPerNode = 16;
constexpr uint64_t kRewritesInAnyModel = 1000;

/// What one call of a rule has built. Valid until the builder adds more.
struct Additions {
  std::span<Node* const> nodes;
  std::span<Value* const> constants;

  bool makes(const Value& value) const {
    return std::ranges::find(nodes, value.producer()) != nodes.end();
  }
};

bool is_dead(const Node& node) { return std::ranges::all_of(node.outputs(), is_unused); }

std::vector<Node*> users_of(const Node& node) {
  std::vector<Node*> users;
  for (const Value* const output : node.outputs()) {
    if (output != nullptr) {
      std::ranges::transform(output->uses(), std::back_inserter(users), &Use::node);
    }
  }
  return users;
}

bool is_visible_in(const Graph& graph, const Value* value) {
  return value == nullptr || graph.resolve(value->name()) == value;
}

/// A pattern that reaches out of a subgraph may find a value whose name the subgraph hides.
bool reads_hidden_value(const Node* node) {
  return !node->is_erased() && !std::ranges::all_of(node->inputs(), [&](const Value* input) {
    return is_visible_in(node->graph(), input);
  });
}

void erase_unused(const Additions& added) {
  for (Node* const node : std::views::reverse(added.nodes)) {
    if (!node->is_erased() && is_dead(*node)) {
      node->graph().erase(*node);
    }
  }
  for (Value* const constant : added.constants) {
    if (!constant->is_erased() && is_unused(constant)) {
      constant->graph().erase(*constant);
    }
  }
}

/// The node that makes `fresh` makes `old` in its stead.
void take_over(Value& old, Value& fresh) {
  Node& producer = *fresh.producer();
  producer.set_output(std::ranges::find(producer.outputs(), &fresh) - producer.outputs().begin(),
                      &old);
  fresh.replace_uses_with(old);
  fresh.graph().erase(fresh);
}

/// Makes every edit that the rules ask for.
class Rewriter {
 public:
  Rewriter(Model& model, std::span<const Rule> rules, NameSupply& names, Inference& facts,
           NodeVisitor on_first_visit)
      : model_(&model),
        on_first_visit_(std::move(on_first_visit)),
        names_(&names),
        facts_(&facts),
        functions_(function_table(model)),
        rules_(rules, model, facts),
        builder_(model, facts, [&names](const std::string& name) { return names.fresh(name); }) {}

  RewriteReport run() && {
    for (const Graph* const graph : graphs_within(*model_->graph)) {
      rewrites_left_ += kRewritesPerNode * graph->node_count();
      for (Node& node : graph->nodes()) {
        enqueue(&node);
      }
    }
    while (!worklist_.empty()) {
      Node& node = *worklist_.front();
      worklist_.pop_front();
      waiting_.erase(&node);
      if (!node.is_erased()) {
        visit(node);
      }
    }
    return std::move(report_);
  }

 private:
  bool starts_waiting(const Node* node) {
    return node != nullptr && node != &node->graph().results() &&
           (on_first_visit_ || !rules_.rules_for(*node).empty()) && waiting_.insert(node).second;
  }

  void enqueue(Node* node) {
    if (starts_waiting(node)) {
      worklist_.push_back(node);
    }
  }

  void visit(Node& root) {
    if (on_first_visit_ && visited_.insert(&root).second) {
      on_first_visit_(root);
    }
    const auto maker = makers_.find(&root);
    const Rule* const made_by = maker != makers_.end() ? maker->second : nullptr;
    for (const Rule* const rule : rules_.rules_for(root)) {
      if (rule != made_by && try_rule(*rule, root)) {
        count(*rule, root);
        return;
      }
    }
  }

  void count(const Rule& rule, const Node& root) {
    const uint64_t times = ++report_.fired[rule.name];
    if (rewrites_left_-- == 0) {
      throw Error(ErrorCode::LimitExceeded,
                  fmt::format("the rewrite rules undo each other: '{}' has fired {} times",
                              rule.name, times),
                  {}, describe(root));
    }
  }

  RuleResult call(const Rule& rule, RuleMatch& match, Node& root) {
    builder_.set_insertion_point(root.graph(), &root);
    builder_.set_scope(root.name());
    try {
      return rule.rewrite(match);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::Unsupported && error.code() != kNotStatic) {
        throw;
      }
      return {};
    }
  }

  bool try_rule(const Rule& rule, Node& root) {
    const bool has_text = std::holds_alternative<Pattern>(rule.pattern);
    const std::optional<Match> bindings = has_text ? rules_.match(rule, root) : std::nullopt;
    if (has_text && !bindings) {
      return false;
    }
    const size_t nodes_before = builder_.added_nodes().size();
    const size_t constants_before = builder_.added_constants().size();
    RuleMatch match(*model_, builder_, root, bindings ? &*bindings : nullptr);
    const RuleResult result = call(rule, match, root);
    const Additions added = {std::span(builder_.added_nodes()).subspan(nodes_before),
                             std::span(builder_.added_constants()).subspan(constants_before)};
    Node& old = result.last != nullptr ? *result.last : root;
    if (result.values.empty() || !can_replace(old, result.values, added)) {
      erase_unused(added);
      return false;
    }
    // What only dead nodes read was dead before, and is left to whoever asks for that.
    std::vector<Value*> operands = is_dead(root) ? std::vector<Value*>() : values_read_by(old);
    // Once it is erased, a node without a name can no longer be described.
    const std::string place = report_.fired.contains(rule.name) ? "" : describe(root);
    const bool is_replaced = replace(old, result.values, added);
    erase_unused(added);
    if (is_replaced) {
      report_.first_nodes.emplace(rule.name, place);
      update_weights(match.weight_updates());
      enqueue_first(added.nodes, rule);
      erase_dead(std::move(operands));
    }
    return is_replaced;
  }

  static bool can_replace(const Node& old, const Exprs& values, const Additions& added) {
    for (size_t slot = 0; slot < old.outputs().size(); ++slot) {
      const Value* const value = slot < values.size() ? values[slot].value() : nullptr;
      if (value == nullptr ? !is_unused(old.output(slot)) : !is_visible_in(old.graph(), value)) {
        return false;
      }
    }
    return std::ranges::none_of(added.nodes, reads_hidden_value);
  }

  /// Returns false, having changed nothing, if an Identity would merely take the node's place.
  bool replace(Node& old, const Exprs& values, const Additions& added) {
    const std::vector<Node*> users = users_of(old);
    const auto operand = std::ranges::find(old.inputs(), values.front().value());
    if (old.outputs().size() != 1 || operand == old.inputs().end()) {
      move_outputs(old, values, added);
    } else if (!bypass_node(old, *names_, operand - old.inputs().begin())) {
      return false;
    }
    for (Node* const user : users) {
      enqueue(user);
    }
    return true;
  }

  /// The old values stay, so that their names, declarations and facts do. A new node makes each,
  /// or else an Identity, which goes again unless a graph's output or a hidden name needs it.
  void move_outputs(Node& old, const Exprs& values, const Additions& added) {
    Graph& graph = old.graph();
    std::vector<Node*> identities;
    for (size_t slot = 0; slot < std::min(values.size(), old.outputs().size()); ++slot) {
      Value* const output = old.output(slot);
      Value* const value = values[slot].value();
      if (output == nullptr || value == nullptr) {
        continue;
      }
      old.set_output(slot, nullptr);
      if (added.makes(*value) && std::ranges::count(values, value, &Expr::value) == 1) {
        take_over(*output, *value);
      } else {
        identities.push_back(&graph.add_node({.type = "Identity"}, {}, &old));
        identities.back()->set_input(0, value);
        identities.back()->set_output(0, output);
      }
    }
    graph.erase(old);
    for (Node* const identity : identities) {
      bypass_node(*identity, *names_);
    }
  }

  void update_weights(const RuleMatch::WeightUpdates& updates) {
    for (const auto& [weight, tensor] : updates) {
      if (Constant* const constant = weight->initializer()) {
        constant->tensor = tensor;
        facts_->assume(*weight, tensor);
      }
    }
  }

  /// Starts from values that have lost a use. Around one that stays, another rule may now fit.
  void erase_dead(std::vector<Value*> released) {
    while (!released.empty()) {
      Value& value = *released.back();
      released.pop_back();
      Node* const producer = value.producer();
      if (producer != nullptr && is_unused(&value) && is_dead(*producer) &&
          !may_have_effects(*producer, functions_)) {
        std::ranges::copy(values_read_by(*producer), std::back_inserter(released));
        producer->graph().erase(*producer);
        ++report_.dead_nodes;
      } else if (producer != nullptr || !is_unused(&value)) {
        enqueue(producer);
        enqueue(value.uses().size() == 1 ? value.uses().front().node : nullptr);
      } else if (!value.is_erased() && !value.is_input()) {
        value.graph().erase(value);
      }
    }
  }

  /// So that the nodes after them see them in their final form.
  void enqueue_first(std::span<Node* const> nodes, const Rule& maker) {
    for (Node* const node : std::views::reverse(nodes)) {
      makers_.emplace(node, &maker);
      if (starts_waiting(node)) {
        worklist_.push_front(node);
      }
    }
  }

  Model* model_;
  NodeVisitor on_first_visit_;
  std::unordered_set<const Node*> visited_;
  NameSupply* names_;
  Inference* facts_;
  FunctionTable functions_;
  RuleIndex rules_;
  Builder builder_;
  std::deque<Node*> worklist_;
  std::unordered_set<const Node*> waiting_;
  std::unordered_map<const Node*, const Rule*> makers_;
  uint64_t rewrites_left_ = kRewritesInAnyModel;
  RewriteReport report_;
};

}  // namespace

Expr RuleMatch::update_weight(size_t slot, Tensor tensor, const std::string& suffix) {
  Value& weight = *root_->input(slot);
  if (weight.initializer() == nullptr || weight.uses().size() != 1) {
    return builder_->constant(tensor, weight.name() + suffix);
  }
  weight_updates_.emplace_back(&weight, std::move(tensor));
  return builder_->expr(&weight);
}

uint64_t RewriteReport::total_fired() const {
  uint64_t total = 0;
  for (const auto& [name, times] : fired) {
    total += times;
  }
  return total;
}

RewriteReport apply_rules(Model& model, std::span<const Rule> rules, NameSupply& names,
                          Inference& facts, const NodeVisitor& on_first_visit) {
  return Rewriter(model, rules, names, facts, on_first_visit).run();
}

RewriteReport apply_rules(Model& model, std::span<const Rule> rules, NameSupply& names) {
  Inference no_facts(model);
  return apply_rules(model, rules, names, no_facts);
}

bool may_have_effects(const Node& node, const FunctionTable& functions) {
  return names_a_plugin(node) || (!is_standard_operator(node.op) && !functions.contains(node.op));
}

}  // namespace graftwork::rewrite
