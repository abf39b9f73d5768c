#pragma once

#include <filesystem>

#include "graftwork/graph/model.h"

namespace graftwork {

struct LoadOptions {
  /// Where the external data files are. By default, the model's folder.
  std::filesystem::path external_data_dir;

  /// Opens no data file. Their tensors have a shape and a size, and throw when read.
  bool ignore_external_data = false;
};

/// Reads the structure of an ONNX model, in time and memory that do not depend on its weights. The
/// tensors stay in their files, which the model keeps open. Sizes and data paths are checked; the
/// graph is not, so that a broken model can still be inspected.
Model load_onnx(const std::filesystem::path& path, const LoadOptions& options = {});

}  // namespace graftwork
