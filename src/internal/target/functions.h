#pragma once

#include <string>
#include <vector>

#include "graftwork/graph/model.h"

namespace graftwork {

/// Leaves no function that TensorRT could take for another. Calls are inlined, except those of
/// plugins and those under other opsets; each function that stays gets a name of its own. The model
/// must be sorted, and stays so. Returns how many calls were inlined or renamed.
uint64_t resolve_functions(Model& model, std::vector<std::string>& warnings);

}  // namespace graftwork
