#pragma once

#include <string>
#include <vector>

#include "internal/formats/safetensors/file.h"

namespace graftwork::sparse {

/// The `targets` or the `ignore` list of a config for these modules, and for no other module of
/// `tensors`.
///
/// A checkpoint does not tell its modules' classes, so they are named. But transformers adds, drops
/// and reorders leading components as it loads, and a module that no target matches then gets fresh
/// weights in silence. So the names are followed by patterns for their endings.
std::vector<std::string> config_targets(const std::vector<std::string>& modules,
                                        const TensorMap& tensors);

}  // namespace graftwork::sparse
