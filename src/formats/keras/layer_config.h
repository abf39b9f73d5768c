#pragma once

#include "internal/formats/keras/load.h"

namespace graftwork::keras {

/// From an object with a "class_name" and a "config". The weights are left out.
LayerSpec read_layer(const Setting& object, int version);

}  // namespace graftwork::keras
