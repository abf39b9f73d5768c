#pragma once

#include "graftwork/graph/model.h"

namespace graftwork {

/// Throws if the model's IR version, or an opset that it uses, is newer than libonnx knows.
void require_known_versions(const Model& model);

/// Runtimes refuse a version that is newer than they are, even if the model uses nothing of it.
/// This gives a model the oldest opset, down to 21, in which each node computes the same, and that
/// opset's IR version. Returns whether anything changed.
///
/// Types are not looked at: a runtime refuses a node whose type the older opset lacks.
bool lower_versions(Model& model);

}  // namespace graftwork
