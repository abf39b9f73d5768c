#pragma once

#include <set>

#include "graftwork/formats/safetensors/checkpoint.h"

namespace graftwork {

inline constexpr std::string_view kConfigName = "config.json";
inline constexpr std::string_view kUsualFileName = "model.safetensors";

/// Paths relative to a checkpoint's folder.
using FileSet = std::set<std::filesystem::path>;

/// A folder's files besides its shards, index and config. `.git` and `.cache` describe the old
/// files, and are in neither set.
struct OtherFiles {
  FileSet companions;  ///< Tokenizers, and models of their own in subfolders.
  FileSet copies;      ///< The same model in another format or variant.
};

/// Throws on a companion that cannot be copied.
OtherFiles other_files(const Checkpoint& checkpoint);

/// Whether transformers or diffusers would look for a file of that name, in some variant.
bool has_usual_stem(const std::string& file);

/// What the checkpoint's file would be called if it had only one, such as "model.safetensors".
std::string unsharded_name(const Checkpoint& checkpoint);

/// The shards and index in `folder` of the checkpoint with that unsharded name; none if there is no
/// such checkpoint. It does not throw on one that is damaged.
FileSet checkpoint_files_in(const std::filesystem::path& folder, const std::string& unsharded_name);

/// Throws if `folder` holds files but no such checkpoint: a mistyped output must not become one.
/// Throws too if it holds copies of that checkpoint other than those `accounted_for`, which would
/// go on loading as the old model and may be the only ones of their kind.
void require_checkpoint_folder(const std::filesystem::path& folder,
                               const std::string& unsharded_name,
                               const FileSet& accounted_for = {});

/// "'a', 'b'", or the first few and how many more there are.
std::string list_files(const FileSet& files);

/// `index_text` with a new map from tensors to shards and a new total size.
std::string rebuild_index(const std::string& index_text, const TextMap& shard_of_tensor,
                          uint64_t total_bytes);

}  // namespace graftwork
