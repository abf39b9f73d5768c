#pragma once

#include "graftwork/graph/model.h"

namespace graftwork {

bool draws_random_numbers(const Model& model);

/// Gives a seed to each random operator that has none, so that two models draw the same numbers.
void seed_random_nodes(const Model& model);

}  // namespace graftwork
