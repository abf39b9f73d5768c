#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>

#include "graftwork/formats/onnx/inference.h"
#include "internal/rewrite/rule.h"

namespace graftwork::rewrite {

struct RewriteReport {
  std::map<std::string, uint64_t> fired;  ///< How often each rule did, by its name.
  uint64_t dead_nodes = 0;                ///< Those that the rewrites left without a use.

  /// Where each fired first, as `describe` words it.
  std::map<std::string, std::string> first_nodes;

  uint64_t total_fired() const;
};

using NodeVisitor = std::function<void(const Node&)>;

/// Applies the rules to the sorted main graph and its subgraphs until none applies. Nodes are tried
/// in order, each with the first rule that takes it; what a rewrite adds is tried at once, and its
/// neighbours again. A rule is not tried on a node that it has made, nor any rule on a plugin.
///
/// The graphs stay sorted, replaced values keep their names, declarations and `facts`, and what a
/// rewrite leaves without a use is erased. Linear in the graph: it throws if the rules do not stop.
///
/// `on_first_visit` sees each node, old or new, just before the rules first do. It may infer it
/// again.
RewriteReport apply_rules(Model& model, std::span<const Rule> rules, NameSupply& names,
                          Inference& facts, const NodeVisitor& on_first_visit = {});

/// For rules that need no types and no shapes, which saves inferring them.
RewriteReport apply_rules(Model& model, std::span<const Rule> rules, NameSupply& names);

/// Whether the node must stay even if nothing reads its results: nobody knows what it does.
bool may_have_effects(const Node& node, const FunctionTable& functions);

}  // namespace graftwork::rewrite
