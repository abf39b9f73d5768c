#pragma once

#include "graftwork/surgery/insert.h"

namespace graftwork::surgery {

/// The operands, with each constant in the type that the operator wants there.
std::vector<NodeInput> with_typed_constants(const Model& model, const InsertOptions& options);

}  // namespace graftwork::surgery
