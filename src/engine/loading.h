#pragma once

#include <optional>
#include <string>

#include "graftwork/runtime/options.h"

namespace graftwork::engine {

/// Throws if the provider fails to load the compiled model. If it loads no engine at all on this
/// machine, as when it has no GPU, only the graph is checked, and the provider's fault is returned.
std::optional<std::string> check_loading(const Model& compiled, const RuntimeOptions& runtime);

}  // namespace graftwork::engine
