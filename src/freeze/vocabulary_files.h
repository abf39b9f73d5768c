#pragma once

#include <span>

#include "graftwork/graph/model.h"

namespace graftwork::freezing {

/// Makes a node that fills a table from an asset fill it from constants. Any other stays.
/// `assets` has the Placeholder that stands for each, and its file.
void inline_vocabulary_file(Node& filler, std::span<const Property> assets);

}  // namespace graftwork::freezing
