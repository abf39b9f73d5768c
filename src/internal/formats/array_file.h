#pragma once

#include <filesystem>

#include "graftwork/tensor/tensor.h"

namespace graftwork {

/// The array in a .npy file, which is read whole.
Tensor load_array_file(const std::filesystem::path& path);

}  // namespace graftwork
