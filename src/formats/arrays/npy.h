#pragma once

#include <string>

#include "graftwork/tensor/tensor.h"

namespace graftwork {

/// The array in a .npy file, in either byte order and either layout. Refuses pickled objects.
/// Little-endian numbers stay in the file.
Tensor read_npy(const SourcePtr& file);

std::string write_npy(Tensor tensor);

}  // namespace graftwork
