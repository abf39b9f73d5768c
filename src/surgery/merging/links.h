#pragma once

#include <vector>

#include "graftwork/surgery/merge.h"

namespace graftwork::merging {

/// An input of the second model, and the tensor of the first that takes its place.
struct Link {
  Value* source = nullptr;
  Value* input = nullptr;
  ValueType type;  ///< What is known of the source.
  bool is_shared_input = false;
};

/// The connections, and then the inputs that the models share. Throws if a type does not fit.
std::vector<Link> find_links(const Model& first, const Model& second, const MergeOptions& options);

/// Gives the second model the first one's names and sizes for the dimensions that the links tie
/// together, and new names where only the names are the same. Throws if sizes do not fit.
void settle_dimensions(Model& first, Model& second, const std::vector<Link>& links,
                       MergeReport& report);

}  // namespace graftwork::merging
