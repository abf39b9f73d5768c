#pragma once

#include "graftwork/surgery/fold.h"

namespace graftwork::surgery {

/// Gives the inputs the options' shapes, and frees a batch that the exporter has baked in. Throws,
/// naming the node, if the model holds an old size even so.
void override_input_shapes(Model& model, const FoldOptions& options, FoldReport& report);

}  // namespace graftwork::surgery
