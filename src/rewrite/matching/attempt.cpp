// The walk along the edges. What a single node must agree in is in attempt_values.cpp.

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <numeric>

#include "internal/rewrite/matching/search.h"

namespace graftwork::matching {
namespace {

constexpr std::array kCommutative = {"Add",        "Mul",       "And",       "Or",  "Xor",
                                     "Equal",      "Max",       "Min",       "Sum", "Mean",
                                     "BitwiseAnd", "BitwiseOr", "BitwiseXor"};
constexpr size_t kMostReorderedOperands = 5;

// Interchangeable branches multiply the ways to fail.
constexpr size_t kMostTries = 200'000;

std::span<Value* const> without_trailing_gaps(std::span<Value* const> values) {
  while (!values.empty() && values.back() == nullptr) {
    values = values.first(values.size() - 1);
  }
  return values;
}

bool is_commutative(const Node& node) {
  return std::ranges::any_of(kCommutative, [&](const char* type) { return node.is(type); });
}

}  // namespace

bool have_same_operator(const Node& wanted, const Node& node) {
  return wanted.op.type == node.op.type && wanted.op.overload == node.op.overload &&
         (wanted.op.domain == node.op.domain ||
          (is_default_domain(wanted.op.domain) && is_default_domain(node.op.domain)));
}

Attempt::Attempt(MatchContext& context, const Pattern& pattern, std::span<const SearchStep> plan)
    : context_(&context), pattern_(&pattern), plan_(plan) {}

void Attempt::require_ports(std::span<Value* const> inputs, std::span<Value* const> outputs) {
  const Graph& body = *pattern_->function().body;
  for (size_t index = 0; index < inputs.size(); ++index) {
    bindings_.emplace_back(body.inputs()[index], inputs[index]);
  }
  for (size_t index = 0; index < outputs.size(); ++index) {
    bindings_.emplace_back(body.outputs()[index], outputs[index]);
  }
}

std::optional<Match> Attempt::run(Node& start) {
  try_node(*plan_.front().node, start);
  return std::move(match_);
}

bool Attempt::fail(const Node& node, const std::function<std::string()>& reason) {
  if (failure_.node == nullptr || placed_.size() > failure_.matched_nodes) {
    failure_ = {placed_.size(), &node, reason()};
  }
  return false;
}

Value* Attempt::bound(const Value* wanted) const {
  const auto found = std::ranges::find(bindings_, wanted, &std::pair<const Value*, Value*>::first);
  return found == bindings_.end() ? nullptr : found->second;
}

bool Attempt::bind(const Value* wanted, Value* value, const Node& node) {
  if (wanted == nullptr || value == nullptr) {
    return wanted == value ||
           fail(node, [] { return "it and the pattern leave out different operands"; });
  }
  if (is_constant_node(wanted->producer())) {
    return fit_constant(*wanted->producer(), *value, node);
  }
  const Value* const earlier = bound(wanted);
  if (earlier == nullptr) {
    bindings_.emplace_back(wanted, value);
  }
  return earlier == nullptr || earlier == value || fail(node, [&] {
           return fmt::format("it has '{}' for the pattern's '{}', which is '{}' elsewhere",
                              value->name(), wanted->name(), earlier->name());
         });
}

bool Attempt::extend() {
  if (placed_.size() == plan_.size()) {
    return finish();
  }
  const SearchStep& step = plan_[placed_.size()];
  const Value* least_used = bound(step.anchor);
  for (const Value* const input :
       step.produces_anchor ? std::span<Value* const>() : step.node->inputs()) {
    const Value* const other = bound(input);
    least_used =
        other != nullptr && other->uses().size() < least_used->uses().size() ? other : least_used;
  }
  const Value& anchor = *least_used;
  const Graph& graph = placed_.front().node->graph();
  if (step.produces_anchor && anchor.producer() != nullptr &&
      (&anchor.graph() == &graph || context_->reaches_outer_graphs())) {
    return try_node(*step.node, *anchor.producer());
  }
  for (const Use& use : step.produces_anchor ? std::span<const Use>() : anchor.uses()) {
    if (&use.node->graph() == &graph && use.node != &graph.results() &&
        try_node(*step.node, *use.node)) {
      return true;
    }
  }
  return fail(*placed_.back().node, [&] {
    return fmt::format("no {} node of that graph {} '{}'", format_operator(step.node->op),
                       step.produces_anchor ? "makes" : "reads", anchor.name());
  });
}

bool Attempt::try_node(const Node& wanted, Node& node) {
  if (std::ranges::find(placed_, &node, &Placed::node) != placed_.end()) {
    return plan_[placed_.size()].produces_anchor &&
           fail(node, [] { return "it would have to stand for two nodes of the pattern"; });
  }
  if (!have_same_operator(wanted, node)) {
    return fail(node, [&] { return "the pattern has " + format_operator(wanted.op) + " here"; });
  }
  if (++tries_ > kMostTries) {
    throw Error(ErrorCode::LimitExceeded, "has too many interchangeable parts to be searched for",
                {}, describe("pattern", pattern_->function().id.type));
  }
  const std::span<Value* const> inputs = without_trailing_gaps(node.inputs());
  const size_t count = without_trailing_gaps(wanted.inputs()).size();
  if (inputs.size() != count) {
    return fail(node, [&] {
      return fmt::format("it has {} inputs, and the pattern {}", inputs.size(), count);
    });
  }
  if (node.is("Split") && node.outputs().size() != wanted.outputs().size()) {
    return fail(node, [] { return "it splits into another number of parts"; });
  }
  std::vector<size_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  const bool reorders = count <= kMostReorderedOperands && is_commutative(node);
  const size_t bindings_before = bindings_.size();
  const size_t captures_before = captures_.size();
  do {
    std::vector<Value*> operands;
    for (const size_t slot : order) {
      operands.push_back(inputs[slot]);
    }
    if (try_operands(wanted, node, std::move(operands))) {
      return true;
    }
    bindings_.resize(bindings_before);
    captures_.resize(captures_before);
  } while (reorders && std::ranges::next_permutation(order).found);
  return false;
}

bool Attempt::try_operands(const Node& wanted, Node& node, std::vector<Value*> operands) {
  for (size_t slot = 0; slot < wanted.outputs().size(); ++slot) {
    if (wanted.output(slot) != nullptr && !bind(wanted.output(slot), node.output(slot), node)) {
      return false;
    }
  }
  for (size_t slot = 0; slot < operands.size(); ++slot) {
    if (!bind(wanted.input(slot), operands[slot], node)) {
      return false;
    }
  }
  if (!fit_attributes(wanted, node)) {
    return false;
  }
  placed_.push_back({&wanted, &node, std::move(operands)});
  const bool is_found = extend();
  placed_.pop_back();
  return is_found;
}

bool Attempt::finish() {
  const Function& function = pattern_->function();
  const Node& start = *placed_.front().node;
  Match match = {.pattern = pattern_, .attributes = captures_};
  const auto lookup = [&](const Value* wanted) { return bound(wanted); };
  std::ranges::transform(function.body->inputs(), std::back_inserter(match.inputs), lookup);
  std::ranges::transform(function.body->outputs(), std::back_inserter(match.outputs), lookup);
  for (const Node* const wanted : operators_of(*function.body)) {
    const Placed& placed = *std::ranges::find(placed_, wanted, &Placed::wanted);
    match.nodes.push_back(placed.node);
    match.operands.push_back(placed.operands);
  }
  for (const auto& [wanted, value] : bindings_) {
    match.values.emplace(wanted->name(), value);
  }
  for (const Value* const input : match.inputs) {
    if (std::ranges::count(match.nodes, input->producer()) != 0) {
      return fail(start,
                  [&] { return fmt::format("its input '{}' is made inside it", input->name()); });
    }
  }
  if (std::string fault = context_->find_fault(match); !fault.empty()) {
    return fail(start, [&] { return fault; });
  }
  std::vector<Attribute> ordered;
  for (const std::string& name : function.parameters) {
    if (const Attribute* const captured = match.attribute(name)) {
      ordered.push_back(*captured);
    }
  }
  for (const Attribute& usual : function.defaults) {
    const Attribute* const captured = match.attribute(usual.name);
    ordered.push_back(captured != nullptr ? *captured : usual);
  }
  match.attributes = std::move(ordered);
  if (!fit_missing_attributes(match) || !fit_declared_types(match)) {
    return false;
  }
  if (pattern_->predicate && !pattern_->predicate(match, context_->types())) {
    return fail(start, [] { return "the pattern's predicate refuses it"; });
  }
  match_ = std::move(match);
  return true;
}

}  // namespace graftwork::matching
