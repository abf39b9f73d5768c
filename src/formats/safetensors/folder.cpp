#include "internal/formats/safetensors/folder.h"

#include <fmt/format.h>

#include <system_error>

#include "formats/is_folder.h"
#include "formats/json.h"
#include "formats/safetensors/file_names.h"
#include "internal/base/name_filter.h"
#include "internal/base/text.h"
#include "internal/formats/inner_path.h"
#include "internal/formats/safetensors/model_facts.h"

namespace graftwork {
namespace fs = std::filesystem;
namespace {

constexpr size_t kMostFilesListed = 20;

/// Nothing if the folder has no config that can be read.
std::optional<std::vector<std::string>> model_types_in(const fs::path& folder) {
  try {
    return fs::is_regular_file(folder / kConfigName)
               ? std::optional(model_types_of(ModelConfig(read_text_file(folder / kConfigName))))
               : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

/// Tells the copies of a folder's model from the files that the model needs.
class CopyFinder {
 public:
  CopyFinder(fs::path folder, const std::string& unsharded_name)
      : folder_(std::move(folder)),
        own_stem_(unsharded_name.substr(0, unsharded_name.find('.'))),
        types_(model_types_in(folder_)) {}

  bool is_copy(const fs::path& file) const {
    const std::string name = file.filename().string();
    const bool is_named_as_model = model_name_.matches(name) || name.starts_with(own_stem_ + ".") ||
                                   name.starts_with(own_stem_ + "-");
    const bool holds_model =
        exported_.matches(file.string()) || (is_named_as_model && tensors_.matches(name));
    return holds_model && !holds_another_model(file.parent_path());
  }

 private:
  /// Such as the last layer of a sentence transformer. "original" is what a model was converted
  /// from, with a config of another kind.
  bool holds_another_model(const fs::path& subfolder) const {
    if (subfolder.empty() || *subfolder.begin() == "original") {
      return false;
    }
    const auto types = model_types_in(folder_ / subfolder);
    return types && (types->empty() || types != types_);
  }

  fs::path folder_;
  std::string own_stem_;
  std::optional<std::vector<std::string>> types_;
  NamePattern exported_{
      R"(re:(?i)(.*\.(onnx([._]data.*)?|ort|gguf|ggml|llamafile|tflite|pte|engine|nemo|keras|h5)"
      R"(|msgpack|ot|ckpt|mlmodel|(mlpackage|mlmodelc)/.*))"
      R"(|(.*/)?(openvino_[^/]*model[^/]*\.(xml|bin)|ggml-[^/]*\.bin|saved_model\.pb)"
      R"(|variables/variables\.[^/]*))$)"};
  NamePattern model_name_{
      R"(re:(?i)((\w*pytorch_|tf_|flax_)?model(_b?f?p?\d+)?|consolidated)[.-])"};
  NamePattern tensors_{R"(re:(?i).*\.(safetensors|bin|pt|pth|npz|index(\.[^.]*)?\.json)$)"};
};

OtherFiles sort_files(const fs::path& folder, const std::string& unsharded_name, FileSet own) {
  own.insert(kConfigName);
  OtherFiles others;
  reading(folder, [&] {
    const CopyFinder finder(folder, unsharded_name);
    for (auto entry = fs::recursive_directory_iterator(folder); entry != fs::end(entry); ++entry) {
      const fs::path file = entry->path().lexically_relative(folder);
      if (file == ".git" || file == ".cache") {
        entry.disable_recursion_pending();
      } else if ((entry->is_symlink() || !entry->is_directory()) && !own.contains(file)) {
        (finder.is_copy(file) ? others.copies : others.companions).insert(file);
      }
    }
  });
  return others;
}

}  // namespace

OtherFiles other_files(const Checkpoint& checkpoint) {
  FileSet own = {checkpoint.index ? checkpoint.index->name : ""};
  for (const Checkpoint::Shard& shard : checkpoint.shards) {
    own.insert(shard.name);
  }
  OtherFiles others = sort_files(checkpoint.path, unsharded_name(checkpoint), own);
  reading(checkpoint.path, [&] {
    for (const fs::path& file : others.companions) {
      if (is_folder(resolve_inner_path(file.string(), checkpoint.path))) {
        throw Error(ErrorCode::Unsupported, "is a link to a folder, which cannot be copied",
                    checkpoint.path / file);
      }
    }
  });
  return others;
}

std::string unsharded_name(const Checkpoint& checkpoint) {
  return checkpoint.index ? name_indexed_by(checkpoint.index->name)
                          : checkpoint.shards.front().name;
}

FileSet checkpoint_files_in(const fs::path& folder, const std::string& unsharded_name) {
  FileSet files;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
    const std::string name = entry.path().filename().string();
    if (name == unsharded_name) {
      files.insert(name);
    } else if (name_indexed_by(name) == unsharded_name) {
      files.insert(name);
      try {
        for (const auto& [tensor, shard] : parse_weight_map(read_text_file(entry.path()))) {
          files.insert(shard);
        }
      } catch (const Error&) {
        continue;  // Shards that no readable index names are not ours to drop.
      }
    }
  }
  return files;
}

void require_checkpoint_folder(const fs::path& folder, const std::string& unsharded_name,
                               const FileSet& accounted_for) {
  if (std::error_code ignored;
      !fs::is_directory(folder, ignored) || fs::is_empty(folder, ignored)) {
    return;
  }
  FileSet known = checkpoint_files_in(folder, unsharded_name);
  if (known.empty()) {
    throw Error(ErrorCode::InvalidArgument,
                "holds files but no checkpoint; name a new or empty folder", folder);
  }
  known.insert(accounted_for.begin(), accounted_for.end());
  if (const FileSet copies = sort_files(folder, unsharded_name, known).copies; !copies.empty()) {
    throw Error(ErrorCode::InvalidArgument,
                fmt::format("holds other copies of the weights, which would go stale: {}; remove "
                            "them, or write to another folder",
                            list_files(copies)),
                folder);
  }
}

std::string list_files(const FileSet& files) {
  std::string text;
  size_t listed = 0;
  for (const fs::path& file : files) {
    if (listed == kMostFilesListed) {
      return fmt::format("{} and {} more", text, files.size() - listed);
    }
    text += fmt::format("{}'{}'", listed++ == 0 ? "" : ", ", file.string());
  }
  return text;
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
