#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "graftwork/rewrite/pattern.h"

namespace graftwork {

/// A place where a pattern fits. Valid while the pattern lives and those nodes are not edited.
struct Match {
  const Pattern* pattern = nullptr;
  std::vector<Value*> inputs;
  std::vector<Value*> outputs;

  /// Captured, given by the pattern, or computed.
  std::vector<Attribute> attributes;

  /// The model's node for each of the pattern's but its constants, in the pattern's order.
  std::vector<Node*> nodes;

  /// The model's operands for each of `nodes`, in the pattern's order.
  std::vector<std::vector<Value*>> operands;

  /// The model's value for each input and each node's output, by its name in the pattern.
  std::map<std::string, Value*> values;

  const Attribute* attribute(std::string_view name) const;
};

/// An attempt that failed, and how far it got.
struct Miss {
  const Pattern* pattern = nullptr;
  size_t matched_nodes = 0;
  size_t total_nodes = 0;
  std::string node;  ///< Where it failed, as `describe` words it.
  std::string reason;
};

struct MatchOptions {
  /// How far a float may be from the pattern's, relative to that. One that equals the pattern's
  /// once that is rounded to its type always fits.
  double tolerance = 1e-3;

  /// How many of the nearest misses to report. Looking for them tries the pattern from each of its
  /// nodes, and so takes that many times longer.
  size_t misses = 0;
};

struct MatchReport {
  /// By pattern, then in the order of the graphs and their nodes. They may overlap.
  std::vector<Match> matches;
  std::vector<Miss> misses;  ///< The nearest first.
};

/// Searches the main graph and its subgraphs, after sorting their nodes. Each set of nodes matches
/// once, and only if it could be replaced: no inner tensor escapes, and no cycle would close.
MatchReport find_matches(Model& model, std::span<const Pattern> patterns,
                         const MatchOptions& options = {});

}  // namespace graftwork
