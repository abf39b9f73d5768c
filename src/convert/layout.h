#pragma once

#include "graftwork/graph/model.h"

namespace graftwork::convert {

/// Makes an input of a model take its channels on axis 1, with a Transpose that puts them last.
void take_channels_first(Model& model, Value& input);

/// Moves each Transpose that puts the channels last past the nodes that can work either way, until
/// it meets its inverse. The caller folds what it leaves.
void cancel_transposes(Model& model);

}  // namespace graftwork::convert
