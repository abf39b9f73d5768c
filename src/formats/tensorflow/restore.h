#pragma once

#include "graftwork/graph/model.h"
#include "internal/formats/tensorflow/checkpoint.h"

namespace graftwork::tf {

/// Gives each variable the value that running `restorer` would, as its `kRestoredValue`. With no
/// restorer, variables take the tensors of their own names. A tensor that is missing or does not
/// fit gives a value that throws when it is read.
void restore_variables(Model& model, Node* restorer, const Checkpoint& checkpoint);

/// Gives an empty model a variable for each tensor.
void add_variables(Model& model, const Checkpoint& checkpoint);

}  // namespace graftwork::tf
