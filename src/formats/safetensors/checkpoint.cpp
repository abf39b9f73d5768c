#include "graftwork/formats/safetensors/checkpoint.h"

#include <fmt/format.h>

#include <algorithm>

#include "formats/is_folder.h"
#include "formats/safetensors/file_names.h"
#include "graftwork/formats/tensorflow/load.h"
#include "internal/base/text.h"
#include "internal/formats/detect.h"
#include "internal/formats/inner_path.h"
#include "internal/formats/safetensors/config_json.h"
#include "internal/formats/safetensors/file.h"
#include "internal/formats/safetensors/folder.h"

namespace graftwork {
namespace fs = std::filesystem;
namespace {

void add_shard(Checkpoint& checkpoint, const std::string& name, const fs::path& path) {
  Checkpoint::Shard shard = {
      .name = name,
      .file = std::make_shared<InputFile>(path, InputFile::hold_for(checkpoint.shards.size()))};
  Safetensors content = read_safetensors(shard.file);
  shard.metadata = std::move(content.metadata);
  for (auto& [tensor_name, tensor] : content.tensors) {
    if (!checkpoint.tensors.emplace(tensor_name, std::move(tensor)).second) {
      throw Error(ErrorCode::InvalidInput, "is in another shard too", path,
                  describe("tensor", tensor_name));
    }
    shard.tensor_names.push_back(tensor_name);
  }
  checkpoint.shards.push_back(std::move(shard));
}

void add_indexed_shards(Checkpoint& checkpoint, const std::string& index_name) {
  const fs::path& folder = checkpoint.path;
  const std::string text = read_text_file(resolve_inner_path(index_name, folder));
  const TextMap shard_of_tensor = parse_weight_map(text);
  checkpoint.index = {index_name, text};
  std::map<std::string, std::vector<std::string>> listed;
  for (const auto& [tensor, shard] : shard_of_tensor) {
    listed[shard].push_back(tensor);
  }

  const std::string single = name_indexed_by(index_name);
  if (!listed.contains(single) && fs::exists(folder / single)) {
    throw Error(
        ErrorCode::InvalidInput,
        fmt::format("does not list '{}', which is beside it; remove whichever is stale", single));
  }
  for (const auto& [shard, tensors] : listed) {
    const fs::path path = resolve_inner_path(shard, folder);
    if (!fs::exists(path)) {
      throw Error(ErrorCode::NotFound,
                  fmt::format("the shard '{}' is missing; download it again", shard));
    }
    add_shard(checkpoint, shard, path);
    for (const std::string& tensor : tensors) {
      if (!std::ranges::binary_search(checkpoint.shards.back().tensor_names, tensor)) {
        throw Error(ErrorCode::InvalidInput, fmt::format("is not in its shard '{}'", shard), {},
                    describe("tensor", tensor));
      }
    }
  }
}

void load_folder(Checkpoint& checkpoint) {
  const fs::path& folder = checkpoint.path;
  const fs::path config = resolve_inner_path(kConfigName, folder);
  PythonJson named;
  reading(config, [&] {
    if (fs::exists(config)) {
      named = json_of(checkpoint.config.emplace(read_text_file(config)))
                  .value("transformers_weights", PythonJson());
    }
  });
  const std::string file =
      choose_weights_file(folder, named.is_string() ? named.get<std::string>() : "");
  if (name_indexed_by(file).empty()) {
    add_shard(checkpoint, file, resolve_inner_path(file, folder));
  } else {
    reading(folder / file, [&] { add_indexed_shards(checkpoint, file); });
  }
}

}  // namespace

bool is_checkpoint(const fs::path& path) {
  return !is_tensorflow(path) &&
         (is_folder(path) || detect_format(InputFile(path)) == FileFormat::Safetensors);
}

Checkpoint load_checkpoint(const fs::path& path) {
  Checkpoint checkpoint = {.path = path, .is_folder = is_folder(path)};
  reading(path, [&] {
    if (checkpoint.is_folder) {
      load_folder(checkpoint);
    } else {
      add_shard(checkpoint, path.filename().string(), path);
    }
  });
  return checkpoint;
}

}  // namespace graftwork
