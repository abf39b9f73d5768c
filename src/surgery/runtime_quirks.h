#pragma once

#include "graftwork/formats/onnx/inference.h"

namespace graftwork::surgery {

/// Whether ONNX Runtime is known to give such a node another result than the standard does, or to
/// crash on it. Folding it would force one reading on every runtime.
bool runtime_may_stray(const Node& node, const Inference& facts);

/// Whether libonnx is known to infer another size for that axis of the node's results than runtimes
/// give it. No size may be folded that depends on it.
bool size_is_disputed(const Node& node, size_t axis, const Dimension& inferred,
                      const Inference& facts);

}  // namespace graftwork::surgery
