#pragma once

#include "graftwork/formats/onnx/inference.h"

namespace graftwork::analysis {

/// Whether ONNX Runtime is known to give such a node another result than the standard does, or to
/// crash on it. Folding it would force one reading on every runtime.
bool runtime_may_stray(const Node& node, const Inference& facts);

/// Whether an operand is empty, and the operator is not known to take that. Over a dozen of ONNX
/// Runtime's kernels end the process.
bool runtime_may_crash_on_empty(const Node& node, const Inference& facts);

/// Whether wrong values in them would make ONNX Runtime crash or hang.
bool runtime_trusts_attributes(const Node& node);

/// Whether libonnx is known to infer another size for that axis of the node's results than runtimes
/// give it. No size may be folded that depends on it.
bool size_is_disputed(const Node& node, size_t axis, const Dimension& inferred,
                      const Inference& facts);

/// The same for the rank.
bool rank_is_disputed(const Node& node, const Inference& facts);

}  // namespace graftwork::analysis
