#pragma once

#include <deque>
#include <set>
#include <string>

#include "graftwork/freeze/freeze.h"
#include "internal/formats/tensorflow/functions.h"
#include "internal/formats/tensorflow/nodes.h"
#include "internal/tensor/spill.h"

namespace graftwork::freezing {

/// The main graph or a function's body.
struct Scope {
  Graph* graph = nullptr;

  /// The nodes that must run besides those of the outputs, by name, which a replacement keeps.
  std::set<std::string> roots;

  static Scope of(const Function& function);
  std::vector<Node*> root_nodes() const;
};

/// What the steps of freezing share. It holds the model's functions meanwhile, so that they stay
/// where they are as more are made.
class Context {
 public:
  Context(Model& model, const FreezeOptions& options);

  /// Gives the model all of its functions back.
  void return_functions(Model& model) &&;

  const tf::Library& library() const { return library_; }

  /// A copy under a new name.
  Function& copy_function(const std::string& name, const Node& user);

  /// The functions that the graph uses, directly or not. `prepare` gets each before its body is
  /// looked at.
  std::vector<Function*> functions_used_by(const Graph& graph,
                                           const std::function<void(Function&)>& prepare);

  /// Throws once calls and copies have made too many nodes, as recursion does.
  void count_new_nodes(uint64_t count, const Node& cause);

  FreezeOptions options;
  FreezeReport report;
  TensorStore store;

 private:
  void add(Function function);

  std::deque<Function> functions_;
  std::map<std::string, Function*> by_name_;
  tf::Library library_;
  uint64_t new_nodes_ = 0;
};

void remove_unneeded(const Scope& scope);

/// Replaces each call among the nodes with the function's body, at any depth.
void inline_calls(Graph& graph, const std::vector<Node*>& nodes, Context& context);

/// Inlines calls, removes no-ops and control edges, and folds constants and branches.
void simplify(Scope& scope, Context& context);

/// As above, and lets the function's control outputs go that have no effect.
void simplify(Function& function, Context& context);

/// Keeps the live side of each If, Case and Switch that a constant steers. False if there is none.
bool fold_branches(const Scope& scope, Context& context);

}  // namespace graftwork::freezing
