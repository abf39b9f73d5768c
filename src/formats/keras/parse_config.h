#pragma once

#include <string_view>

#include "internal/formats/keras/setting.h"

namespace graftwork::keras {

/// Parses an object as Python writes it, with NaN and Infinity. The wrappers in which Keras puts
/// tuples, shapes, slices and arrays are taken off, and an ellipsis is the string "...".
Setting parse_config(std::string_view text);

}  // namespace graftwork::keras
