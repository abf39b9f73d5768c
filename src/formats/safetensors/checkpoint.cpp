#include "graftwork/formats/safetensors/checkpoint.h"

#include <fmt/format.h>

#include <algorithm>
#include <system_error>

#include "formats/is_folder.h"
#include "formats/json.h"
#include "graftwork/formats/tensorflow/load.h"
#include "internal/base/text.h"
#include "internal/formats/detect.h"
#include "internal/formats/inner_path.h"
#include "internal/formats/safetensors/folder.h"
#include "internal/formats/safetensors/names.h"

namespace graftwork {
namespace fs = std::filesystem;
namespace {

constexpr std::string_view kShardEnding = ".safetensors";
constexpr std::string_view kIndexEnding = ".safetensors.index.json";
constexpr std::string_view kUsualStem = "model";

Error cannot_list(const fs::filesystem_error& error) {
  return Error::from_errno(error.code().value(), "list the folder", error.path1());
}

/// The names in `folder` with that ending; only the usual name, if it is among them.
std::vector<std::string> names_ending(const fs::path& folder, std::string_view ending) {
  std::vector<std::string> names;
  try {
    for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
      const std::string name = entry.path().filename().string();
      if (name == fmt::format("{}{}", kUsualStem, ending)) {
        return {name};
      }
      const std::string spelled = ending == kShardEnding ? lower_case(name) : name;
      if (spelled.ends_with(ending) && !name.starts_with('.')) {
        names.push_back(name);
      }
    }
  } catch (const fs::filesystem_error& error) {
    throw cannot_list(error);
  }
  std::ranges::sort(names);
  return names;
}

TextMap parse_weight_map(const std::string& index_text) {
  const nlohmann::json index = parse_json_object(index_text);
  const auto map = index.find("weight_map");
  if (map == index.end() || !map->is_object() ||
      !std::ranges::all_of(*map, &nlohmann::json::is_string)) {
    throw Error(ErrorCode::InvalidInput, "has no \"weight_map\" from tensors to file names");
  }
  TextMap shard_of_tensor = map->get<TextMap>();
  for (auto& [tensor, shard] : shard_of_tensor) {
    shard = checked_inner_path(shard).string();
  }
  return shard_of_tensor;
}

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

  const std::string single = index_name.substr(0, index_name.rfind(kIndexSuffix));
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

/// Names the file in whatever error `read` throws.
template <typename Read>
void reading(const fs::path& file, const Read& read) {
  try {
    read();
  } catch (const Error& error) {
    throw error.located(file);
  } catch (const fs::filesystem_error& error) {
    throw Error::from_errno(error.code().value(), "examine", error.path1());
  }
}

void load_folder(Checkpoint& checkpoint) {
  const fs::path& folder = checkpoint.path;
  const std::vector<std::string> indices = names_ending(folder, kIndexEnding);
  const std::vector<std::string> files = names_ending(folder, kShardEnding);
  const bool has_usual_file = files.size() == 1 && files.front() == kUsualFileName;
  if (indices.size() == 1 && (!has_usual_file || indices.front().starts_with(kUsualFileName))) {
    reading(folder / indices.front(), [&] { add_indexed_shards(checkpoint, indices.front()); });
  } else if (files.empty()) {
    throw Error(ErrorCode::NotFound, "is a folder with no .safetensors file in it");
  } else if (files.size() == 1 && files.front().find("-of-0") == std::string::npos) {
    add_shard(checkpoint, files.front(), resolve_inner_path(files.front(), folder));
  } else {
    throw Error(ErrorCode::InvalidInput,
                fmt::format("has files such as '{}' but not one index that lists them; restore "
                            "model.safetensors.index.json, or name one file",
                            files.front()));
  }
  const fs::path config = resolve_inner_path(kConfigName, folder);
  reading(config, [&] {
    if (fs::exists(config)) {
      checkpoint.config.emplace(read_text_file(config));
    }
  });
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

std::vector<fs::path> other_files(const Checkpoint& checkpoint) {
  std::set<fs::path> own = {kConfigName, checkpoint.index ? checkpoint.index->name : ""};
  for (const Checkpoint::Shard& shard : checkpoint.shards) {
    own.insert(shard.name);
  }
  std::vector<fs::path> others;
  reading(checkpoint.path, [&] {
    for (auto entry = fs::recursive_directory_iterator(checkpoint.path); entry != fs::end(entry);
         ++entry) {
      const fs::path relative = entry->path().lexically_relative(checkpoint.path);
      if (relative == ".git" || relative == ".cache") {
        entry.disable_recursion_pending();
      } else if ((entry->is_symlink() || !entry->is_directory()) && !own.contains(relative)) {
        if (is_folder(resolve_inner_path(relative.string(), checkpoint.path))) {
          throw Error(ErrorCode::Unsupported, "is a link to a folder, which cannot be copied",
                      entry->path());
        }
        others.push_back(relative);
      }
    }
  });
  std::ranges::sort(others);
  return others;
}

bool spans_vocabulary(const Checkpoint& checkpoint, const std::string& module, const Shape& shape) {
  return checkpoint.config && shape.size() == 2 &&
         checkpoint.config->find("vocab_size") == std::to_string(shape[0]) &&
         std::ranges::none_of(components_of(module), is_number);
}

std::string unsharded_name(const Checkpoint& checkpoint) {
  if (!checkpoint.index) {
    return checkpoint.shards.front().name;
  }
  return checkpoint.index->name.substr(0, checkpoint.index->name.rfind(kIndexSuffix));
}

void require_checkpoint_folder(const fs::path& folder, const std::string& unsharded_name) {
  std::error_code ignored;
  if (fs::is_directory(folder, ignored) && !fs::is_empty(folder, ignored) &&
      checkpoint_files_in(folder, unsharded_name).empty()) {
    throw Error(ErrorCode::InvalidArgument,
                "holds files but no checkpoint; name a new or empty folder", folder);
  }
}

std::set<fs::path> checkpoint_files_in(const fs::path& folder, const std::string& unsharded_name) {
  const std::string index_name = unsharded_name + std::string(kIndexSuffix);
  std::set<fs::path> files;
  for (const std::string& name : {unsharded_name, index_name}) {
    if (std::error_code ignored; fs::exists(folder / name, ignored)) {
      files.insert(name);
    }
  }
  try {
    for (const auto& [tensor, shard] : parse_weight_map(read_text_file(folder / index_name))) {
      files.insert(shard);
    }
  } catch (const Error&) {
    return files;  // Shards that no readable index names are not ours to drop.
  }
  return files;
}

std::string rebuild_index(const std::string& index_text, const TextMap& shard_of_tensor,
                          uint64_t total_bytes) {
  nlohmann::json index = parse_json_object(index_text);
  if (!index["metadata"].is_object()) {
    index["metadata"] = nlohmann::json::object();
  }
  index["metadata"]["total_size"] = total_bytes;
  index["weight_map"] = shard_of_tensor;
  return index.dump(2) + "\n";
}

}  // namespace graftwork
