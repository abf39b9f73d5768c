#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "internal/base/file.h"
#include "internal/formats/tensorflow/attributes.h"

namespace graftwork::tf {

struct SavedTensor {
  Type type = Type::Invalid;

  /// Lazy, and whole even if it was saved in slices. Its checksum is verified when it is first
  /// read.
  Tensor tensor;
};

struct Checkpoint {
  /// What TensorFlow's own restoring takes: the prefix, or a pattern for the shards of V1.
  std::string name;

  std::map<std::string, SavedTensor> tensors;
  std::vector<std::shared_ptr<const InputFile>> files;
};

/// Whether there is a checkpoint of either version with that prefix.
bool has_checkpoint(const std::filesystem::path& prefix);

Checkpoint load_checkpoint(const std::filesystem::path& prefix);

}  // namespace graftwork::tf
