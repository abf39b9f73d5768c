#include <fmt/format.h>

#include "internal/formats/safetensors/folder.h"
#include "internal/jobs/shards.h"

namespace graftwork {
namespace {

/// In the order of the old shards. A module's tensors stay together, as some loaders need its
/// scales with its weight.
std::vector<std::vector<std::string>> list_modules(const Checkpoint& checkpoint) {
  std::map<std::string, size_t> places;
  std::vector<std::vector<std::string>> modules;
  for (const Checkpoint::Shard& shard : checkpoint.shards) {
    for (const std::string& name : shard.tensor_names) {
      const auto [place, is_new] = places.emplace(name.substr(0, name.rfind('.')), modules.size());
      (is_new ? modules.emplace_back() : modules[place->second]).push_back(name);
    }
  }
  return modules;
}

/// As transformers does: "model.fp16-00001-of-00002.safetensors" and
/// "model.safetensors.index.fp16.json".
void name_files(const std::string& unsharded, ShardLayout& layout) {
  const std::string stem = unsharded.substr(0, unsharded.rfind('.'));
  for (size_t index = 0; index < layout.shards.size(); ++index) {
    layout.shards[index].name =
        fmt::format("{}-{:05}-of-{:05}.safetensors", stem, index + 1, layout.shards.size());
  }
  if (!layout.index) {
    const size_t variant =
        has_usual_stem(unsharded) ? std::min(stem.find('.'), stem.size()) : stem.size();
    layout.index = {
        fmt::format("{}.safetensors.index{}.json", stem.substr(0, variant), stem.substr(variant)),
        "{}"};
  }
}

ShardLayout cut_anew(const Checkpoint& checkpoint, uint64_t max_shard_bytes) {
  const OutputShard empty = {unsharded_name(checkpoint), checkpoint.shards.front().metadata};
  ShardLayout layout = {{empty}};
  uint64_t filled = 0;
  for (const std::vector<std::string>& module : list_modules(checkpoint)) {
    uint64_t bytes = 0;
    for (const std::string& name : module) {
      bytes += checkpoint.tensors.at(name).byte_size();
    }
    if (filled != 0 && filled + bytes > max_shard_bytes) {
      layout.shards.push_back(empty);
      filled = 0;
    }
    std::ranges::copy(module, std::back_inserter(layout.shards.back().tensor_names));
    filled += bytes;
  }
  if (layout.shards.size() > 1) {
    layout.index = checkpoint.index;
    name_files(empty.name, layout);
  }
  return layout;
}

}  // namespace

ShardLayout lay_out_shards(const Checkpoint& checkpoint, std::optional<uint64_t> max_shard_bytes) {
  if (max_shard_bytes) {
    return cut_anew(checkpoint, *max_shard_bytes);
  }
  ShardLayout layout = {.index = checkpoint.index};
  for (const Checkpoint::Shard& shard : checkpoint.shards) {
    if (!shard.tensor_names.empty() || !checkpoint.index) {
      layout.shards.push_back({shard.name, shard.metadata, shard.tensor_names});
    }
  }
  return layout;
}

}  // namespace graftwork
