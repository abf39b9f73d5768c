#pragma once

#include <string>

#include "graftwork/base/execution.h"
#include "graftwork/graph/model.h"

namespace graftwork {

struct HashOptions {
  bool with_weights = false;
  Execution execution;
};

/// A SHA-256, in hexadecimal, of the opsets, operators, attributes and wiring, the types of the
/// inputs, outputs and constants, and the values of the constants that are settings: scalars,
/// int64, bool, short int32 lists and the scales of a Resize. Names, metadata and the order of
/// nodes do not count.
///
/// Linear in the graph, which need not be sound.
std::string structural_hash(const Model& model, const HashOptions& options = {});

}  // namespace graftwork
