#pragma once

#include "graftwork/graph/model.h"

namespace graftwork::surgery {

/// Sorts the model. Throws if it is broken, or has a part that surgery would leave behind.
void prepare_for_surgery(Model& model);

}  // namespace graftwork::surgery
