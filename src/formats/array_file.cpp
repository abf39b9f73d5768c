#include "internal/formats/array_file.h"

#include "formats/arrays/npy.h"
#include "internal/formats/detect.h"
#include "internal/tensor/file_source.h"

namespace graftwork {

Tensor load_array_file(const std::filesystem::path& path) {
  try {
    const auto file = std::make_shared<InputFile>(path);
    refuse_lfs_pointer(*file);
    return read_npy(file_source(file));
  } catch (const Error& error) {
    throw error.located(path);
  }
}

}  // namespace graftwork
