#include "freeze/context.h"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "graftwork/graph/copy.h"
#include "internal/base/limits.h"

namespace graftwork::freezing {

Scope Scope::of(const Function& function) {
  Scope scope = {function.body.get()};
  for (const Node* const node : tf::control_outputs(function)) {
    scope.roots.insert(node->name());
  }
  return scope;
}

std::vector<Node*> Scope::root_nodes() const {
  std::vector<Node*> nodes;
  for (const std::string& name : roots) {
    if (Node* const node = graph->find_node(name)) {
      nodes.push_back(node);
    }
  }
  return nodes;
}

void Context::return_functions(Model& model) && {
  std::ranges::move(functions_, std::back_inserter(model.functions));
}

Context::Context(Model& model, const FreezeOptions& options) : options(options) {
  for (Function& function : std::exchange(model.functions, {})) {
    add(std::move(function));
  }
}

void Context::add(Function function) {
  Function& added = functions_.emplace_back(std::move(function));
  by_name_.emplace(added.id.type, &added);
  library_.emplace(added.id.type, &added);
}

Function& Context::copy_function(const std::string& name, const Node& user) {
  const auto original = by_name_.find(name);
  if (original == by_name_.end()) {
    throw Error(ErrorCode::InvalidInput,
                fmt::format("uses the function '{}', which the graph lacks", name), {},
                describe(user));
  }
  count_new_nodes(original->second->body->node_count(), user);
  Function copy = GraphCopier().copy_function(*original->second);
  for (size_t number = 0; by_name_.contains(copy.id.type); ++number) {
    copy.id.type = fmt::format("{}_frozen_{}", name, number);
  }
  copy.body->name = copy.id.type;
  add(std::move(copy));
  return functions_.back();
}

std::vector<Function*> Context::functions_used_by(const Graph& graph,
                                                  const std::function<void(Function&)>& prepare) {
  std::vector<Function*> used;
  std::unordered_set<const Function*> seen;
  const auto look_at = [&](const Graph& body) {
    for (const Node& node : body.nodes()) {
      for (const std::string& name : tf::functions_used_by(node, library_)) {
        const auto found = by_name_.find(name);
        if (found != by_name_.end() && seen.insert(found->second).second) {
          used.push_back(found->second);
        }
      }
    }
  };
  look_at(graph);
  for (size_t visited = 0; visited < used.size();) {
    Function& function = *used[visited++];
    prepare(function);
    look_at(*function.body);
  }
  return used;
}

void Context::count_new_nodes(uint64_t count, const Node& cause) {
  new_nodes_ += count + 1;
  if (new_nodes_ > limits::kInlinedSize) {
    throw Error(ErrorCode::LimitExceeded, "its calls expand to over 4,000,000 nodes", {},
                describe(cause));
  }
}

void remove_unneeded(const Scope& scope) { tf::remove_unneeded(*scope.graph, scope.root_nodes()); }

}  // namespace graftwork::freezing
