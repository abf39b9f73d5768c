#pragma once

#include <deque>
#include <map>
#include <unordered_map>
#include <vector>

#include "graftwork/graph/graph.h"

namespace graftwork::convert {

/// The Switch and Merge nodes of one conditional of TensorFlow 1.
struct Conditional {
  struct Result {
    const Node* merge = nullptr;
    size_t true_slot = 0;  ///< The other input is the false branch's.
  };

  const Value* predicate = nullptr;
  std::vector<const Node*> switches;
  std::vector<Result> results;
};

/// One loop of TensorFlow 1.
struct Frame {
  struct Variable {
    const Value* initial = nullptr;
    const Value* next = nullptr;
    std::vector<const Value*> current;  ///< As its Merge and its Switch give it.
    std::vector<const Value*> last;     ///< As its Exits do.
  };

  std::vector<const Node*> invariants;  ///< Enter nodes.
  std::vector<Variable> variables;
  const Value* condition = nullptr;
};

/// Finds the conditionals and loops that a graph's Switch, Merge, Enter and Exit nodes make up.
class SwitchStructure {
 public:
  explicit SwitchStructure(const Graph& graph);

  // Null if the node is not the Merge of a sound conditional, or the Exit of a sound loop.
  const Conditional* conditional_of(const Node& merge) const;
  const Frame* frame_of(const Node& exit) const;

 private:
  struct Owner {
    Conditional* conditional = nullptr;
    std::optional<bool> side;
  };

  void add_enter(const Node& enter);
  void add_merge(const Node& merge);
  std::optional<bool> explore(const Value& result, int depth, Conditional& conditional);
  void absorb(Conditional& other, Conditional& into);

  std::unordered_map<const Node*, int> depths_;
  std::map<std::string, Frame> frames_;
  std::unordered_map<const Node*, const Frame*> exits_;
  std::deque<Conditional> conditionals_;
  std::unordered_map<const Node*, Conditional*> merges_;
  std::map<std::pair<int, const Node*>, Owner> owners_;  ///< Of each node, at each depth.
  std::unordered_map<const Conditional*, Conditional*> absorbed_by_;
};

}  // namespace graftwork::convert
