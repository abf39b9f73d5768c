#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "graftwork/base/execution.h"
#include "graftwork/graph/model.h"

namespace graftwork {

enum class DataLayout : uint8_t {
  Auto,      ///< External if the model came that way or would pass 2 GiB, else inline.
  Inline,    ///< One file, or an error past 2 GiB.
  External,  ///< Tensors from the threshold up go to the data file.
};

struct SaveOptions {
  DataLayout layout = DataLayout::Auto;

  /// The data file, relative to the model's folder. By default the model's file name plus ".data".
  std::string data_path;

  uint64_t external_threshold = 1024;
  Execution execution;

  /// Gets the model as it reads back from the written files, before they are put in place. If it
  /// throws, they never are.
  std::function<void(const Model&)> before_commit;
};

struct SaveReport {
  std::filesystem::path model_path;
  uint64_t model_bytes = 0;
  std::filesystem::path data_path;  ///< Empty if no data file was written.
  uint64_t data_bytes = 0;
  std::vector<std::string> warnings;
};

/// Verifies the model, streams it out and puts it in place. If anything fails, the model's own
/// files and whatever was at `path` are left whole. `path` may be the file that it was loaded from.
SaveReport save_onnx(const Model& model, const std::filesystem::path& path,
                     const SaveOptions& options = {});

}  // namespace graftwork
