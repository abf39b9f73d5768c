#pragma once

#include <cstdint>

#include "graftwork/graph/model.h"

namespace graftwork {

/// Removes each doc string and metadata entry that tells of the code or the machine that made the
/// model: stack traces, source lines, class names and paths. Returns how many there were.
uint64_t remove_source_notes(Model& model);

}  // namespace graftwork
