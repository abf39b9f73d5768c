#pragma once

#include <functional>
#include <optional>
#include <set>
#include <unordered_set>

#include "internal/formats/tensorflow/functions.h"

// A batch norm in training mode moves its averages towards each batch's statistics. That changes no
// result of the run, so such a write can go. It is told by what it computes, not by any name.
namespace graftwork::freezing {

/// What the nodes of one graph cannot tell by themselves.
struct CallerFacts {
  const tf::Library* library = nullptr;
  std::unordered_set<const Value*> statistics;  ///< The function's inputs that are statistics.
};

/// Whether the value is a mean or a variance over a batch, at least in one branch.
bool is_statistic(const Value& value, const CallerFacts& caller_facts);

struct AverageUpdate {
  bool is_conditional = false;  ///< Whether a conditional steers it, as a training flag does.
};

/// Nothing unless the write is `v -= (v - s) * d`, `v = v * m + s * d`, or stores a fused batch
/// norm's own average, where `s` is a statistic. `is_variable` tells the values that are `v`.
std::optional<AverageUpdate> as_average_update(
    const Node& write, const CallerFacts& caller_facts,
    const std::function<bool(const Value*)>& is_variable);

/// Whether a result depends on the value, other than by handing it on for nodes to wait for, or as
/// the running average of a fused batch norm in training mode.
/// `unused_results` are the places of those outputs of its graph that nothing depends on.
bool is_needed_as_data(const Value& value, const std::set<size_t>& unused_results = {});

/// Whether results depend on the value only inside branches, none of which reads it after `write`:
/// as a batch norm reads its averages when it is not training.
bool is_read_only_in_other_branches(const Value& value, const Node& write);

/// Marks the variables that hold the seed of a random operator, before unused ones are removed.
void mark_seeds(const Graph& graph);
bool is_seed(const Node& variable);

}  // namespace graftwork::freezing
