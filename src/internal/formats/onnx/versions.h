#pragma once

#include <span>

#include "graftwork/graph/model.h"

namespace graftwork {

class Inference;

/// Of the default domain.
int64_t newest_known_opset();

/// Throws if the model's IR version, or an opset that it uses, is newer than libonnx knows.
void require_known_versions(const Model& model);

/// Whether a reader that knows the node's operator only as it was in opset 25 would compute
/// something else, or fail for another cause than a type.
bool relies_on_recent_revision(const Node& node, std::span<const Opset> opsets,
                               const Inference& facts);

/// Runtimes refuse a version that is newer than they are, even if the model uses nothing of it.
/// This gives a model the oldest opset, down to 21, in which each node computes the same, and that
/// opset's IR version. Returns whether anything changed.
bool lower_versions(Model& model);

}  // namespace graftwork
