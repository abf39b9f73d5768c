#include "formats/safetensors/file_names.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <map>
#include <ranges>

#include "formats/json.h"
#include "internal/base/text.h"
#include "internal/formats/inner_path.h"
#include "internal/formats/safetensors/folder.h"
#include "internal/formats/safetensors/names.h"

namespace graftwork {
namespace fs = std::filesystem;
namespace {

constexpr std::string_view kShardEnding = ".safetensors";
constexpr std::array<std::string_view, 2> kUsualStems = {"model", "diffusion_pytorch_model"};

/// Sorted, and without the hidden ones.
std::vector<std::string> visible_names(const fs::path& folder) {
  std::vector<std::string> names;
  try {
    for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
      if (std::string name = entry.path().filename().string(); !name.starts_with('.')) {
        names.push_back(std::move(name));
      }
    }
  } catch (const fs::filesystem_error& error) {
    throw Error::from_errno(error.code().value(), "list the folder", error.path1());
  }
  std::ranges::sort(names);
  return names;
}

/// Its own files are at most single-file copies of the models in its subfolders.
void refuse_pipeline(const fs::path& folder, const std::vector<std::string>& names) {
  if (!fs::exists(folder / "model_index.json") || fs::exists(folder / kConfigName)) {
    return;
  }
  std::vector<std::string> models = names;
  std::erase_if(models, [&](const auto& name) { return !fs::exists(folder / name / kConfigName); });
  throw Error(ErrorCode::Unsupported,
              fmt::format("is a pipeline of several models; name the subfolder of one: {}",
                          fmt::join(models, ", ")));
}

}  // namespace

bool has_usual_stem(const std::string& file) {
  return std::ranges::any_of(kUsualStems, [&](std::string_view stem) {
    return file.starts_with(fmt::format("{}.", stem)) ||
           file.starts_with(fmt::format("{}-0", stem));
  });
}

std::string name_indexed_by(const std::string& file) {
  const size_t stem = file.rfind(".safetensors.");
  if (stem == std::string::npos || !file.ends_with(".json")) {
    return "";
  }
  // Older diffusers put the variant before "index", and the others put it after.
  std::vector<std::string_view> variant = components_of(std::string_view(file).substr(stem + 1));
  variant.pop_back();
  variant.front() = std::string_view(file).substr(0, stem);
  return std::erase(variant, "index") == 1
             ? fmt::format("{}{}", fmt::join(variant, "."), kShardEnding)
             : "";
}

std::string choose_weights_file(const fs::path& folder, const std::string& preferred) {
  const std::vector<std::string> names = visible_names(folder);
  refuse_pipeline(folder, names);
  if (std::ranges::binary_search(names, preferred)) {
    return preferred;
  }
  TextMap indices;  // These two are by the unsharded name.
  TextMap checkpoints;
  std::string shard;
  for (const std::string& name : names) {
    if (const std::string indexed = name_indexed_by(name); !indexed.empty()) {
      checkpoints[indexed] = indices[indexed] = name;
    } else if (lower_case(name).ends_with(kShardEnding) &&
               name.find("-of-0") != std::string::npos) {
      shard = name;
    } else if (lower_case(name).ends_with(kShardEnding)) {
      checkpoints.emplace(name, name);
    }
  }
  for (const std::string_view stem : kUsualStems) {
    if (const std::string usual = fmt::format("{}{}", stem, kShardEnding);
        checkpoints.contains(usual)) {
      return checkpoints[usual];
    }
  }
  TextMap variants = checkpoints;
  std::erase_if(variants, [](const auto& entry) { return !has_usual_stem(entry.first); });
  if (!shard.empty() && indices.empty()) {
    throw Error(ErrorCode::InvalidInput,
                fmt::format("has files such as '{}' but not one index that lists them; restore "
                            "model.safetensors.index.json, or name one file",
                            shard));
  }
  const TextMap& others = indices.empty() ? checkpoints : indices;
  const TextMap& choices = variants.empty() ? others : variants;
  if (choices.empty()) {
    throw Error(ErrorCode::NotFound, "is a folder with no .safetensors file in it");
  }
  if (choices.size() > 1) {
    throw Error(ErrorCode::InvalidInput,
                fmt::format("has several checkpoints and no usual one: {}; keep one of them, or "
                            "name one file",
                            fmt::join(std::views::values(choices), ", ")));
  }
  return choices.begin()->second;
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

}  // namespace graftwork
