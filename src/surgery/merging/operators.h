#pragma once

#include "graftwork/surgery/merge.h"

// Makes an operator mean the same in two models.
namespace graftwork::merging {

/// Gives both models the same opsets, and the first the newer IR version. Throws, naming a node, if
/// one cannot be expressed under them.
void settle_versions(Model& first, Model& second, MergeReport& report);

/// Moves the second model's functions to the first. One that the first has too is kept once, and
/// one that only has the same name is renamed.
void move_functions(Model& first, Model& second, MergeReport& report);

}  // namespace graftwork::merging
