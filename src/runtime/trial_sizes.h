#pragma once

#include <functional>
#include <string>
#include <vector>

#include "graftwork/runtime/inputs.h"

namespace graftwork {

/// A size of 1 hides most faults, and no other size suits every model. This calls `run` with inputs
/// of one set of free sizes after another, until it has not thrown `wanted` times. Throws if it
/// always has. Returns the warnings about the inputs.
std::vector<std::string> run_at_trial_sizes(
    const Model& model, InputOptions options, size_t wanted,
    const std::function<void(const std::vector<Sample>&)>& run);

}  // namespace graftwork
