#pragma once

#include <functional>

#include "graftwork/graph/model.h"

namespace graftwork {

/// Hands each function's body to `edit` as a model of its own, so that a pass needs no knowledge of
/// functions. The inputs have the types on which all calls agree. The edit may change the opsets,
/// but not the inputs and outputs. If it throws, the model is left broken.
///
/// A node whose attribute is up to the caller is hidden meanwhile, in a domain that nobody knows.
void edit_function_bodies(Model& model, const std::function<void(Model& body)>& edit);

/// The true operator of a node that may be hidden.
Operator unhidden(Operator op);

}  // namespace graftwork
