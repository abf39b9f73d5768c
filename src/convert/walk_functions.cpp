#include <algorithm>
#include <utility>

#include "convert/control_flow.h"
#include "convert/walk.h"
#include "internal/formats/tensorflow/nodes.h"

namespace graftwork::convert {
namespace {

bool is_loop(const Node& node) { return tf::is_any_of(node, {"While", "StatelessWhile"}); }

bool is_if(const Node& node) { return tf::is_any_of(node, {"If", "StatelessIf"}); }

/// A graph that was made for training has outputs that only gradients read.
std::vector<size_t> used_ports(const Node& node) {
  std::vector<size_t> ports;
  for (size_t port = 0; port < node.outputs().size(); ++port) {
    if (!node.output(port)->uses().empty()) {
      ports.push_back(port);
    }
  }
  return ports;
}

std::set<size_t> arguments_behind(const Function& function, const std::vector<size_t>& results) {
  const Graph& body = *function.body;
  std::unordered_set<const Value*> read;
  std::vector<Node*> roots;
  for (const size_t index : results) {
    read.insert(body.outputs()[index]);
    roots.push_back(body.outputs()[index]->producer());
  }
  for (const Node* const node : tf::nodes_needed_by(roots, /*by_control=*/false)) {
    read.insert(node->inputs().begin(), node->inputs().end());
  }
  std::set<size_t> arguments;
  for (size_t index = 0; index < body.inputs().size(); ++index) {
    if (read.contains(body.inputs()[index])) {
      arguments.insert(index);
    }
  }
  return arguments;
}

/// TensorFlow hands a loop its weights as state that each step returns unchanged.
bool is_invariant(const Function& step, size_t index) {
  const Value* result = step.body->outputs()[index];
  while (result->producer() != nullptr && result->producer()->op.type == "Identity") {
    result = result->producer()->input(0);
  }
  return result == step.body->inputs()[index];
}

}  // namespace

bool Walk::has_functions(const Node& node) {
  return is_loop(node) || is_if(node) || tf::is_any_of(node, {"Case", "StatelessCase"});
}

const Function& Walk::function_of(const Node& node, const char* attribute, size_t index) const {
  const Attribute* const given = node.attribute(attribute);
  const std::vector<std::string> names =
      given != nullptr ? tf::functions_in(*given) : std::vector<std::string>();
  const auto found = index < names.size() ? library_.find(names[index]) : library_.end();
  const size_t results = std::string_view(attribute) == "cond" ? 1 : node.outputs().size();
  if (found == library_.end() || found->second->body->outputs().size() != results) {
    throw Error(ErrorCode::InvalidInput, "lacks a function, or has one with other results", {},
                describe(node));
  }
  return *found->second;
}

std::set<size_t> Walk::needed_inputs(const Node& node) const {
  const std::vector<size_t> ports = used_ports(node);
  if (is_loop(node)) {
    std::set<size_t> needed = arguments_behind(function_of(node, "cond"), {0});
    needed.insert(ports.begin(), ports.end());
    for (size_t count = 0; std::exchange(count, needed.size()) != needed.size();) {
      needed.merge(arguments_behind(function_of(node, "body"), {needed.begin(), needed.end()}));
    }
    return needed;
  }
  std::set<size_t> needed = {0};
  for (const char* const name : {"then_branch", "else_branch", "branches"}) {
    const Attribute* const attribute = node.attribute(name);
    for (size_t index = 0; attribute != nullptr && index < tf::functions_in(*attribute).size();
         ++index) {
      for (const size_t argument : arguments_behind(function_of(node, name, index), ports)) {
        needed.insert(argument + 1);
      }
    }
  }
  return needed;
}

Exprs Walk::call(const Function& function, const Exprs& arguments,
                 const std::vector<size_t>& results) {
  Scope inside;
  for (size_t index = 0; index < arguments.size(); ++index) {
    inside.bind(function.body->inputs()[index], arguments[index]);
  }
  Values wanted;
  for (const size_t index : results) {
    wanted.push_back(function.body->outputs()[index]);
  }
  return convert(wanted, inside);
}

void Walk::convert_branches(const Node& node, const Exprs& inputs, Scope& scope) {
  const std::vector<size_t> ports = used_ports(node);
  const auto branch = [&](const char* attribute, size_t index) {
    return call(function_of(node, attribute, index), {inputs.begin() + 1, inputs.end()}, ports);
  };
  // A Case takes its last branch for any index that it has none for.
  const std::function<Exprs(size_t)> from_case = [&](size_t index) {
    const auto own = [&] { return branch("branches", index); };
    const Attribute* const branches = node.attribute("branches");
    if (branches == nullptr || index + 1 >= tf::functions_in(*branches).size()) {
      return own();
    }
    return make_if(equal(inputs[0], static_cast<double>(index)), own,
                   [&] { return from_case(index + 1); });
  };
  const Exprs results = !is_if(node)
                            ? from_case(0)
                            : make_if(
                                  as_condition(inputs[0]), [&] { return branch("then_branch", 0); },
                                  [&] { return branch("else_branch", 0); });
  for (size_t index = 0; index < ports.size(); ++index) {
    scope.bind(node.output(ports[index]), results[index]);
  }
}

void Walk::convert_while(const Node& node, const Exprs& inputs, Scope& scope) {
  const Function& step = function_of(node, "body");
  std::vector<size_t> changing;
  Exprs initial;
  std::vector<bool> is_stacked;
  for (const size_t slot : needed_inputs(node)) {
    if (!is_invariant(step, slot)) {
      changing.push_back(slot);
      initial.push_back(inputs[slot]);
      is_stacked.push_back(is_only_stacked(*node.output(slot)));
    }
  }
  const auto with_state = [&](const Exprs& state) {
    Exprs arguments = inputs;
    for (size_t index = 0; index < changing.size(); ++index) {
      arguments[changing[index]] = state[index];
    }
    return arguments;
  };
  const Exprs results = with_state(make_while(
      initial,
      [&](const Exprs& state) {
        return as_condition(call(function_of(node, "cond"), with_state(state), {0}).front());
      },
      [&](const Exprs& state) { return call(step, with_state(state), changing); }, is_stacked));
  for (size_t port = 0; port < results.size(); ++port) {
    scope.bind(node.output(port), results[port]);
  }
}

void Walk::convert_functional(const Node& node, Scope& scope) {
  Exprs inputs(node.inputs().size());
  for (const size_t slot : needed_inputs(node)) {
    inputs[slot] = scope.at(node.input(slot));
  }
  if (is_loop(node)) {
    convert_while(node, inputs, scope);
  } else {
    convert_branches(node, inputs, scope);
  }
}

}  // namespace graftwork::convert
