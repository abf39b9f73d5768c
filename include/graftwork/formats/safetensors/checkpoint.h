#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "graftwork/formats/safetensors/config.h"
#include "graftwork/tensor/tensor_map.h"

namespace graftwork {

class InputFile;

/// One safetensors file, or a Hugging Face folder of them. The tensors are lazy.
struct Checkpoint {
  struct Shard {
    std::string name;  ///< Relative to the folder.
    std::shared_ptr<const InputFile> file;
    std::optional<TextMap> metadata;
    std::vector<std::string> tensor_names;  ///< Sorted.
  };

  struct Index {
    std::string name;
    std::string text;
  };

  std::filesystem::path path;
  bool is_folder = false;
  TensorMap tensors;
  std::vector<Shard> shards;
  std::optional<Index> index;
  std::optional<ModelConfig> config;
};

/// Whether `path` is a folder or a safetensors file, and so not an ONNX model. Throws if it is
/// plainly neither.
bool is_checkpoint(const std::filesystem::path& path);

/// Reads the headers, the index and the config, and checks them against each other.
Checkpoint load_checkpoint(const std::filesystem::path& path);

}  // namespace graftwork
