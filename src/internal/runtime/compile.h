#pragma once

#include <optional>

#include "graftwork/runtime/options.h"

namespace graftwork {

/// The model with EPContext nodes, which hold their engines, for what the first provider takes.
/// Nothing if it takes no node.
std::optional<Model> compile_with_provider(const Model& model, const RuntimeOptions& options);

}  // namespace graftwork
