#include <algorithm>

#include "internal/base/text.h"
#include "internal/calibration/batches.h"

namespace graftwork {
namespace fs = std::filesystem;

std::vector<Sample> load_calibration(const fs::path& path) {
  std::vector<fs::path> files;
  std::error_code not_a_folder;
  for (const fs::directory_entry& entry : fs::directory_iterator(path, not_a_folder)) {
    if (lower_case_extension(entry.path()) == ".npz" &&
        !entry.path().filename().string().starts_with('.')) {
      files.push_back(entry.path());
    }
  }
  if (std::error_code ignored;
      not_a_folder || (files.empty() && fs::exists(path / "0000000000.json", ignored))) {
    files = {path};
  } else if (files.empty()) {
    throw Error(ErrorCode::NotFound, "holds no .npz file", path);
  }
  std::ranges::sort(files);
  TensorStore store;
  std::vector<Sample> sets;
  for (const fs::path& file : files) {
    for (Sample& set : load_samples(file)) {
      for (NamedTensor& array : set) {
        try {
          calibration::require_finite(array.name, array.tensor);
        } catch (const Error& error) {
          throw error.located(file);
        }
        array.tensor = store.keep(array.tensor);
      }
      sets.push_back(std::move(set));
    }
  }
  return sets;
}

}  // namespace graftwork
