#pragma once

#include <functional>

#include "graftwork/graph/names.h"

namespace graftwork {

class Evaluation;
class Inference;

/// The function by which ONNX defines the node's operator, if it has one that runtimes agree with.
std::optional<Function> definition_of(const Node& node, const Model& model, const Inference& facts);

/// Replaces each If whose condition is known with its branch. The facts are stale afterwards.
size_t inline_taken_branches(Model& model, const Evaluation& facts, NameSupply& names);

/// A call can be inlined only if the model imports what the function does.
void import_opsets_of_functions(Model& model);

/// Replaces the calls of local functions with their bodies, and returns how many. A call also stays
/// if its function means something else under the model's opsets.
size_t inline_calls(Model& model, NameSupply& names, const std::function<bool(const Node&)>& stays);

}  // namespace graftwork
