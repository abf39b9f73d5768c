#include <algorithm>

#include "convert/control_flow.h"
#include "convert/walk.h"

namespace graftwork::convert {

const SwitchStructure& Walk::structure_of(const Graph& graph) {
  return structures_.try_emplace(&graph, graph).first->second;
}

Walk::Values Walk::dependencies_of_flow(const Node& node) {
  const SwitchStructure& structure = structure_of(node.graph());
  Values needed;
  if (const Conditional* const conditional = structure.conditional_of(node)) {
    needed.push_back(conditional->predicate);
    for (const Node* const entrance : conditional->switches) {
      needed.push_back(entrance->input(0));
    }
  } else if (const Frame* const frame = structure.frame_of(node)) {
    for (const Node* const entrance : frame->invariants) {
      needed.push_back(entrance->input(0));
    }
    for (const Frame::Variable& variable : frame->variables) {
      needed.push_back(variable.initial);
    }
  }
  return needed;
}

void Walk::convert_flow(const Node& node, Scope& scope) {
  const SwitchStructure& structure = structure_of(node.graph());
  if (const Conditional* const conditional = structure.conditional_of(node)) {
    convert_conditional(*conditional, scope);
  } else if (const Frame* const frame = structure.frame_of(node)) {
    convert_frame(*frame, scope);
  } else {
    throw unsupported("is not part of a whole conditional or loop");
  }
}

void Walk::convert_conditional(const Conditional& conditional, Scope& scope) {
  const auto branch = [&](bool side) {
    Scope inside(&scope);
    for (const Node* const entrance : conditional.switches) {
      inside.bind(entrance->output(side ? 1 : 0), scope.at(entrance->input(0)));
    }
    Values wanted;
    for (const auto& [merge, true_slot] : conditional.results) {
      wanted.push_back(merge->input(side ? true_slot : 1 - true_slot));
    }
    return convert(wanted, inside);
  };
  const Expr predicate = as_condition(scope.at(conditional.predicate));
  const Exprs results =
      make_if(predicate, [&] { return branch(true); }, [&] { return branch(false); });
  for (size_t index = 0; index < results.size(); ++index) {
    const auto& [merge, true_slot] = conditional.results[index];
    scope.bind(merge->output(0), results[index]);
    if (!merge->output(1)->uses().empty()) {
      scope.bind(merge->output(1), cast(true_slot == 1 ? predicate : !predicate, DType::Int32));
    }
  }
}

void Walk::convert_frame(const Frame& frame, Scope& scope) {
  Exprs initial;
  Values next;
  std::vector<bool> is_stacked;
  for (const Frame::Variable& variable : frame.variables) {
    initial.push_back(scope.at(variable.initial));
    next.push_back(variable.next);
    is_stacked.push_back(std::ranges::all_of(
        variable.last, [](const Value* last) { return is_only_stacked(*last); }));
  }
  const auto compute = [&](const Values& wanted, const Exprs& state) {
    Scope inside(&scope);
    for (const Node* const entrance : frame.invariants) {
      inside.bind(entrance->output(0), scope.at(entrance->input(0)));
    }
    for (size_t index = 0; index < state.size(); ++index) {
      for (const Value* const current : frame.variables[index].current) {
        inside.bind(current, state[index]);
      }
    }
    return convert(wanted, inside);
  };
  const Exprs results = make_while(
      initial,
      [&](const Exprs& state) { return as_condition(compute({frame.condition}, state).front()); },
      [&](const Exprs& state) { return compute(next, state); }, is_stacked);
  for (size_t index = 0; index < results.size(); ++index) {
    for (const Value* const last : frame.variables[index].last) {
      scope.bind(last, results[index]);
    }
  }
}

}  // namespace graftwork::convert
