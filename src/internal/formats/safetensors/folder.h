#pragma once

#include <set>

#include "graftwork/formats/safetensors/checkpoint.h"

namespace graftwork {

inline constexpr std::string_view kConfigName = "config.json";
inline constexpr std::string_view kUsualFileName = "model.safetensors";
inline constexpr std::string_view kIndexSuffix = ".index.json";

/// The folder's files besides its shards, index and config, relative to it and sorted. `.git` and
/// `.cache` describe the old files, and are left out.
std::vector<std::filesystem::path> other_files(const Checkpoint& checkpoint);

/// What the checkpoint's file would be called if it had only one, such as "model.safetensors".
std::string unsharded_name(const Checkpoint& checkpoint);

/// The shards and index in `folder` of the checkpoint with that unsharded name, relative to the
/// folder; none if there is no such checkpoint. It does not throw on one that is damaged.
std::set<std::filesystem::path> checkpoint_files_in(const std::filesystem::path& folder,
                                                    const std::string& unsharded_name);

/// Throws if `folder` holds files but no such checkpoint: a mistyped output must not become one.
void require_checkpoint_folder(const std::filesystem::path& folder,
                               const std::string& unsharded_name);

/// Whether `module` is outside the lists of layers and has a row for each token, as a table of
/// embeddings and an output head do.
bool spans_vocabulary(const Checkpoint& checkpoint, const std::string& module, const Shape& shape);

/// `index_text` with a new map from tensors to shards and a new total size.
std::string rebuild_index(const std::string& index_text, const TextMap& shard_of_tensor,
                          uint64_t total_bytes);

}  // namespace graftwork
