#pragma once

#include <memory>
#include <string>
#include <vector>

#include "graftwork/rewrite/match.h"

namespace graftwork {

/// What is to compute some outputs from some inputs, in place of the nodes between them.
struct Replacement {
  std::vector<Value*> inputs;  ///< A null one is an optional input left out.
  std::vector<Value*> outputs;
  Operator op;
  std::vector<Attribute> attributes;

  /// What the node does, with references to its attributes. It may be null unless `is_inlined`.
  std::shared_ptr<const Function> body;

  /// Whether the body's nodes go into the graph. If not, one plugin node does, and the body becomes
  /// a local function for the runtimes that lack the plugin.
  bool is_inlined = false;
};

/// A plugin node with the match's attributes. Its fallback is the pattern, in the model's opsets
/// and with constants of the model's types.
Replacement as_plugin(const Match& match, const Model& model, bool with_fallback = true);

/// Any subgraph with the match's ports, which may refer to the match's attributes.
Replacement as_subgraph(const Match& match, std::shared_ptr<const Function> body);

struct ReplaceReport {
  struct Skipped {
    size_t index = 0;
    std::string reason;
  };

  uint64_t replaced = 0;
  uint64_t removed_nodes = 0;
  std::vector<Skipped> skipped;
  std::vector<std::string> warnings;
};

/// Replaces each region, with the constants that only it used, and touches no other node.
///
/// Of regions that overlap, the one with more nodes wins, and then the earlier one. One that would
/// close a cycle with those before it is skipped too. One that is unsound by itself, as when an
/// inner tensor escapes, makes it throw before anything is changed.
///
/// TensorRT keeps one function for each name. So of plugin nodes with one name whose bodies differ
/// in more than values, the rarer ones get another name, with a warning.
ReplaceReport replace_regions(Model& model, const std::vector<Replacement>& replacements);

}  // namespace graftwork
