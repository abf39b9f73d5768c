#include <algorithm>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "graftwork/graph/edit.h"
#include "internal/analysis/shapes.h"
#include "internal/rewrite/matching/search.h"

namespace graftwork {
namespace matching {
namespace {

const Model& sorted(Model& model) {
  sort_nodes(model);
  return model;
}

/// The model's nodes by operator, so that many patterns cost one walk over the graph.
class NodeIndex {
 public:
  explicit NodeIndex(const Model& model) {
    for (const Graph* const graph : graphs_within(*model.graph)) {
      for (Node& node : graph->nodes()) {
        by_type_[node.op.type].push_back(&node);
      }
    }
  }

  template <typename Visit>
  void for_each_like(const Node& wanted, const Visit& visit) {
    for (Node* const node : by_type_[wanted.op.type]) {
      if (have_same_operator(wanted, *node)) {
        visit(*node);
      }
    }
  }

 private:
  std::unordered_map<std::string, std::vector<Node*>> by_type_;
};

void add_computed_attributes(Match& match, SearchContext& context) {
  if (!match.pattern->computed_attributes) {
    return;
  }
  for (Attribute& computed : match.pattern->computed_attributes(match, context.types())) {
    std::erase_if(match.attributes,
                  [&](const Attribute& each) { return each.name == computed.name; });
    match.attributes.push_back(std::move(computed));
  }
}

/// A pattern that fails at its last node shows only when it is tried from another.
std::vector<Miss> find_misses(SearchContext& context, NodeIndex& index,
                              std::span<const Pattern> patterns, const std::vector<Match>& matches,
                              size_t count) {
  std::unordered_set<const Node*> matched;
  for (const Match& match : matches) {
    matched.insert(match.nodes.begin(), match.nodes.end());
  }
  std::map<size_t, Miss> by_position;
  for (const Pattern& pattern : patterns) {
    for (const Node* const wanted : operators_of(*pattern.function().body)) {
      const std::vector<SearchStep> plan = plan_search(*wanted);
      index.for_each_like(*wanted, [&](Node& node) {
        Attempt attempt(context, pattern, plan);
        const Failure& failure = attempt.failure();
        if (matched.contains(&node) || attempt.run(node) || failure.node == nullptr ||
            failure.matched_nodes * 4 < plan.size()) {
          return;
        }
        // A whole match that is refused has no one node at fault.
        if (failure.matched_nodes == plan.size() &&
            wanted != pattern.function().body->outputs().front()->producer()) {
          return;
        }
        Miss& miss = by_position[context.regions().position(failure.node)];
        if (miss.pattern == nullptr || failure.matched_nodes > miss.matched_nodes) {
          miss = {&pattern, failure.matched_nodes, plan.size(), describe(*failure.node),
                  failure.reason};
        }
      });
    }
  }
  std::vector<Miss> misses;
  for (auto& [position, miss] : by_position) {
    misses.push_back(std::move(miss));
  }
  std::ranges::stable_sort(misses, std::greater<>(), &Miss::matched_nodes);
  misses.resize(std::min(misses.size(), count));
  return misses;
}

}  // namespace

SearchContext::SearchContext(Model& model, double tolerance)
    : MatchContext(model, tolerance), regions_(sorted(model)) {}

const Inference& SearchContext::types() {
  if (!types_) {
    types_ = infer_shapes(model());
  }
  return *types_;
}

std::string SearchContext::find_fault(const Match& match) const {
  return regions_.find(match.inputs, match.outputs).fault;
}

MatchReport search_model(SearchContext& context, std::span<const Pattern> patterns, size_t misses) {
  MatchReport report;
  NodeIndex index(context.model());
  std::set<std::pair<std::string, std::vector<Node*>>> found;
  for (const Pattern& pattern : patterns) {
    const Node& last = *pattern.function().body->outputs().front()->producer();
    const std::vector<SearchStep> plan = plan_search(last);
    index.for_each_like(last, [&](Node& node) {
      std::optional<Match> match = Attempt(context, pattern, plan).run(node);
      if (!match) {
        return;
      }
      std::vector<Node*> nodes = match->nodes;
      std::ranges::sort(nodes);
      if (found.emplace(pattern.function().id.type, std::move(nodes)).second) {
        add_computed_attributes(*match, context);
        report.matches.push_back(std::move(*match));
      }
    });
  }
  if (misses != 0) {
    report.misses = find_misses(context, index, patterns, report.matches, misses);
  }
  return report;
}

}  // namespace matching

const Attribute* Match::attribute(std::string_view name) const {
  const auto found = std::ranges::find(attributes, name, &Attribute::name);
  return found == attributes.end() ? nullptr : &*found;
}

MatchReport find_matches(Model& model, std::span<const Pattern> patterns,
                         const MatchOptions& options) {
  matching::SearchContext context(model, options.tolerance);
  return matching::search_model(context, patterns, options.misses);
}

}  // namespace graftwork
