#pragma once

#include <map>
#include <optional>
#include <string>

#include "graftwork/formats/safetensors/checkpoint.h"
#include "weights/layout_table.h"

namespace graftwork::weights {

/// The layout of each tensor of rank 2 or more, by its name.
///
/// The table is asked about the architectures that the config names or, if it has none of them,
/// about those that have all of the checkpoint's weights. Shapes settle what that leaves open.
std::map<std::string, Layout> find_layouts(const Checkpoint& checkpoint);

/// The axis that the layer sums over; nothing unless it is a product or a convolution.
std::optional<size_t> input_axis_of(Layout layout);

}  // namespace graftwork::weights
