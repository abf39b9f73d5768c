#pragma once

#include <string>

#include "graftwork/formats/arrays/samples.h"

namespace graftwork {

/// The arrays of an .npz file, compressed or not. They stay out of memory.
Sample read_npz(SourcePtr file);

/// The same arrays always give the same bytes.
std::string write_npz(const Sample& arrays);

}  // namespace graftwork
