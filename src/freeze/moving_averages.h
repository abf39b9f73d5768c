#pragma once

#include <functional>
#include <optional>

#include "graftwork/formats/tensorflow/functions.h"

// A batch norm in training mode moves its averages towards each batch's statistics. That changes no
// result of the run, so such a write can go. It is told by what it computes, not by any name.
namespace graftwork::freezing {

struct AverageUpdate {
  bool is_conditional = false;  ///< Whether a conditional steers it, as a training flag does.
};

/// Nothing unless the write is `v -= (v - s) * d`, `v = v * m + s * d`, or stores a fused batch
/// norm's own average, where `s` is a mean over a batch. `is_variable` tells the values that are
/// `v`.
std::optional<AverageUpdate> as_average_update(
    const Node& write, const tf::Library& library,
    const std::function<bool(const Value*)>& is_variable);

/// Whether a result depends on the value, other than by handing it on for nodes to wait for, or as
/// the running average of a fused batch norm in training mode.
bool is_needed_as_data(const Value& value);

}  // namespace graftwork::freezing
