#pragma once

#include <filesystem>

#include "graftwork/graph/model.h"

namespace graftwork {

/// Throws if a file written to `path` would take the place of one of these.
void require_not_an_input(const std::filesystem::path& path, const Origin& origin);

/// Whether following every call of every function stays within the limits on depth and size.
bool calls_are_bounded(const Model& model);

}  // namespace graftwork
