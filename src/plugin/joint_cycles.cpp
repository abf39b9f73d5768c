#include "plugin/joint_cycles.h"

#include <algorithm>
#include <ranges>
#include <unordered_map>

#include "graftwork/graph/edit.h"

namespace graftwork::plugin {
namespace {

constexpr size_t kNone = SIZE_MAX;

/// A depth-first walk against the edges, in which the nodes of a contraction count as one.
class CycleBreaker {
 public:
  explicit CycleBreaker(const std::vector<Contraction>& contractions)
      : contractions_(&contractions), contraction_marks_(contractions.size()) {
    for (size_t index = 0; index < contractions.size(); ++index) {
      for (const Node* const node : contractions[index].nodes) {
        states_[node].contraction = index;
      }
    }
  }

  std::vector<size_t> run() && {
    for (const Contraction& contraction : *contractions_) {
      for (const Node* const node : contraction.nodes) {
        walk_from(*node);
      }
    }
    return std::move(given_up_);
  }

 private:
  struct Mark {
    size_t depth = kNone;  ///< Its place on the path, while it is on it.
    bool is_done = false;
  };

  struct State {
    size_t contraction = kNone;
    Mark mark;

    /// A node that this one depends on, remembered so that a path is not walked again and again.
    const Node* shortcut = nullptr;
  };

  struct Visit {
    const Node* node;
    std::vector<const Node*> sources;
  };

  Mark& mark_of(const Node& node) {
    State& state = states_[&node];
    return state.contraction == kNone ? state.mark : contraction_marks_[state.contraction];
  }

  void walk_from(const Node& start) {
    reach(start);
    while (!path_.empty()) {
      std::vector<const Node*>& sources = path_.back().sources;
      if (sources.empty()) {
        mark_of(*path_.back().node).is_done = true;
        leave();
        continue;
      }
      const Node& source = *sources.back();
      sources.pop_back();
      reach(source);
    }
  }

  void reach(const Node& node) {
    const Mark mark = mark_of(node);
    if (mark.depth != kNone) {
      break_cycle(node, mark.depth);
    } else if (!mark.is_done) {
      enter(node);
    }
  }

  void enter(const Node& node) {
    const State& state = states_[&node];
    const bool is_merged = state.contraction != kNone;
    Visit visit = {&node};
    for (const Value* const value :
         is_merged ? contractions_->at(state.contraction).inputs : values_read_by(node)) {
      if (value != nullptr && value->producer() != nullptr && &value->graph() == &node.graph()) {
        visit.sources.push_back(value->producer());
      }
    }
    if (is_merged) {
      merged_depths_.push_back(path_.size());
    } else if (state.shortcut != nullptr) {
      visit.sources.push_back(state.shortcut);
    }
    mark_of(node).depth = path_.size();
    path_.push_back(std::move(visit));
  }

  void leave() {
    mark_of(*path_.back().node).depth = kNone;
    path_.pop_back();
    if (!merged_depths_.empty() && merged_depths_.back() == path_.size()) {
      merged_depths_.pop_back();
    }
  }

  /// The path from `first_depth` on leads back to `closer`. The graph itself has no cycle, so a
  /// contraction lies on this one.
  void break_cycle(const Node& closer, size_t first_depth) {
    const auto on_cycle = std::ranges::subrange(
        std::ranges::lower_bound(merged_depths_, first_depth), merged_depths_.end());
    const size_t depth = std::ranges::max(
        on_cycle, {}, [&](size_t each) { return states_[path_[each].node].contraction; });
    const Node& entrance = *path_[depth].node;
    const Node* goal = &closer;
    while (path_.size() > depth) {
      State& state = states_[path_.back().node];
      if (state.contraction == kNone) {
        state.shortcut = goal;
      } else {
        goal = path_.back().node;
      }
      leave();
    }
    given_up_.push_back(states_[&entrance].contraction);
    for (const Node* const node : contractions_->at(given_up_.back()).nodes) {
      states_[node].contraction = kNone;
    }
    enter(entrance);
  }

  const std::vector<Contraction>* contractions_;
  std::vector<Mark> contraction_marks_;
  std::unordered_map<const Node*, State> states_;
  std::vector<Visit> path_;
  std::vector<size_t> merged_depths_;  ///< Where the contractions are on the path.
  std::vector<size_t> given_up_;
};

}  // namespace

std::vector<size_t> break_joint_cycles(const std::vector<Contraction>& contractions) {
  return CycleBreaker(contractions).run();
}

}  // namespace graftwork::plugin
