#pragma once

#include <string>

#include "graftwork/formats/arrays/samples.h"

namespace graftwork {

/// The arrays of an .npz file's content, compressed or not.
Sample read_npz(const std::string& file);

/// The same arrays always give the same bytes.
std::string write_npz(const Sample& arrays);

}  // namespace graftwork
