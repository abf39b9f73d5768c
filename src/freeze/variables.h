#pragma once

#include "freeze/context.h"

namespace graftwork::freezing {

/// Makes each variable of the main graph a constant, which is handed on wherever its handle was.
/// The updates of a batch norm's statistics go, and other writes are marked. Throws if a variable
/// has no value.
void replace_variables(const Scope& scope, Context& context);

/// Throws if a marked write is left once the branches are folded.
void require_no_writes(const Model& model);

}  // namespace graftwork::freezing
