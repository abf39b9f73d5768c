#include "graftwork/sparse/dense_view.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>
#include <utility>

#include "internal/base/parallel.h"
#include "internal/formats/safetensors/folder.h"
#include "internal/sparse/transforms.h"
#include "sparse/names.h"
#include "sparse/sparsity_config.h"

namespace graftwork {
namespace sparse {
namespace {

struct Module {
  std::string prefix;
  const SparseFormat* format = nullptr;
  TensorMap parts;
};

/// The format with the most parts, all of which are there; null if there is none.
const SparseFormat* format_with(const TensorMap& parts) {
  const SparseFormat* best = nullptr;
  for (const SparseFormat* const format : sparse_formats()) {
    const std::vector<std::string> names = format->part_names();
    const bool complete =
        std::ranges::all_of(names, [&](const std::string& name) { return parts.contains(name); });
    if (complete && (best == nullptr || names.size() > best->part_names().size())) {
      best = format;
    }
  }
  return best;
}

/// One tensor that happens to be called "shape" is the user's own. So are any beside a dense
/// weight.
bool is_broken_module(const std::string& prefix, const TensorMap& parts, const TensorMap& stored) {
  const auto holds_values = [&](const SparseFormat* format) {
    return parts.contains(format->part_names().front());
  };
  return !stored.contains(weight_of(prefix)) &&
         (parts.size() > 1 || std::ranges::any_of(sparse_formats(), holds_values));
}

std::vector<Module> find_modules(const TensorMap& stored) {
  const std::set<std::string> part_names = all_part_names();
  std::map<std::string, TensorMap> candidates;
  for (const auto& [name, tensor] : stored) {
    const std::string part(last_component(name));
    if (part != name && part_names.contains(part)) {
      candidates[name.substr(0, name.size() - part.size() - 1)].emplace(part, tensor);
    }
  }
  std::vector<Module> modules;
  for (auto& [prefix, parts] : candidates) {
    if (const SparseFormat* const format = format_with(parts)) {
      modules.push_back({prefix, format, std::move(parts)});
    } else if (is_broken_module(prefix, parts, stored)) {
      throw Error(ErrorCode::InvalidInput,
                  fmt::format("has only the parts {}; if the others are in another shard, name the "
                              "folder",
                              fmt::join(std::views::keys(parts), ", ")),
                  {}, describe("module", prefix));
    }
  }
  return modules;
}

/// The older generation compressed every tensor, also those not called weight or bias.
bool is_wholly_old(const std::vector<Module>& modules, const TensorMap& stored) {
  size_t parts = 0;
  size_t full_names = 0;
  for (const Module& module : modules) {
    parts += module.parts.size();
    full_names += is_full_tensor_name(module.prefix) ? 1 : 0;
  }
  return parts == stored.size() && 2 * full_names > modules.size();
}

/// Empty for a tensor in memory.
std::filesystem::path file_holding(const std::string& name, const Checkpoint& checkpoint) {
  const auto shard = std::ranges::find_if(checkpoint.shards, [&](const Checkpoint::Shard& each) {
    return std::ranges::binary_search(each.tensor_names, name);
  });
  return shard != checkpoint.shards.end() ? shard->file->path() : "";
}

/// Also lists the modules in `view.compressed`, less their dense sizes.
std::vector<TensorEdit> plan_decoding(DenseView& view) {
  const Checkpoint& checkpoint = view.checkpoint;
  const std::vector<Module> modules = find_modules(checkpoint.tensors);
  const bool wholly_old = is_wholly_old(modules, checkpoint.tensors);
  std::vector<TensorEdit> edits;
  for (const Module& module : modules) {
    const bool is_old = wholly_old || is_full_tensor_name(module.prefix);
    const std::string name = is_old ? module.prefix : weight_of(module.prefix);
    const std::string values = module.prefix + "." + module.format->part_names().front();
    const ModuleLocation location = {file_holding(values, checkpoint), module.prefix};
    if (checkpoint.tensors.contains(name)) {
      throw Error(ErrorCode::InvalidInput, fmt::format("is stored twice: '{}' exists too", name),
                  location.file, describe("module", module.prefix));
    }
    edits.push_back(decode_edit(location, *module.format, name));
    view.compressed.push_back({.name = name,
                               .format = std::string(module.format->name()),
                               .stored_bytes = total_bytes(module.parts)});
  }
  return edits;
}

/// Returns the config without its sparsity, and notes in `view` what it declared.
ModelConfig read_config(const ModelConfig& config, DenseView& view) {
  constexpr const char* kMarlin =
      "marlin-24 is a quantization format; its packed tensors are kept as they are";
  try {
    const Declared declared = read_declared(config);
    view.declared_format = declared.sparse_format;
    view.declared_targets = declared.targets;
    if (declared.quantization_format == "marlin-24" &&
        std::ranges::count(view.warnings, kMarlin) == 0) {
      view.warnings.emplace_back(kMarlin);
    }
    return without_sparsity_config(config);
  } catch (const Error& error) {
    throw error.located(view.checkpoint.path / kConfigName);
  }
}

/// A loader looks for the parts of each target, and makes up weights where it finds none.
void require_declared_targets(const DenseView& view) {
  const TensorMap& tensors = view.checkpoint.tensors;
  const auto fault = [&](std::string cause) {
    return Error(ErrorCode::InvalidInput, std::move(cause), view.checkpoint.path / kConfigName);
  };
  // Packed quantization keeps its zeros, whatever the config says.
  const bool is_packed = std::ranges::any_of(
      tensors, [](const auto& entry) { return entry.first.ends_with(".weight_packed"); });
  if (find_sparse_format(view.declared_format) == nullptr || is_packed) {
    return;
  }
  if (view.compressed.empty()) {
    throw fault(
        fmt::format("declares {}, but no tensor is stored so; decompress the folder to mend that",
                    view.declared_format));
  }
  const auto is_stored = [&](const std::string& target) {
    return has_prefix(tensors, target + ".");
  };
  // If none is found, the targets are classes, or names as the loader has them.
  if (std::ranges::none_of(view.declared_targets, is_stored)) {
    return;
  }
  for (const std::string& target : view.declared_targets) {
    if (!target.starts_with("re:") && target.find('.') != std::string::npos && !is_stored(target)) {
      throw fault(fmt::format("has the target '{}', whose tensors are missing", target));
    }
  }
}

}  // namespace
}  // namespace sparse

DenseView dense_view_of(CheckpointJob stored) {
  DenseView view = {std::move(stored)};
  view.stored_bytes = total_bytes(view.checkpoint.tensors);
  CheckpointPlan plan;
  if (const std::optional<ModelConfig>& config = view.checkpoint.config) {
    plan.config = sparse::read_config(*config, view);
  }
  try {
    plan.edits = sparse::plan_decoding(view);
  } catch (const Error& error) {
    throw error.located(view.checkpoint.path);
  }
  CheckpointJob& job = view;
  job = apply_plan(std::move(job), plan);
  for (CompressedTensor& tensor : view.compressed) {
    tensor.dense_bytes = view.checkpoint.tensors.at(tensor.name).byte_size();
  }
  return view;
}

TensorMap decompress_tensors(const TensorMap& stored) {
  return dense_view_of({{.tensors = stored}}).checkpoint.tensors;
}

void check_checkpoint(const DenseView& view, const Execution& execution) {
  const Checkpoint& checkpoint = view.checkpoint;
  parallel_for(view.compressed.size(), execution, [&](uint64_t index) {
    const Tensor& tensor = checkpoint.tensors.at(view.compressed[index].name);
    tensor.source()->read_string(0, std::min<uint64_t>(tensor.byte_size(), 1));
  });
  for (const CompressedTensor& tensor : view.compressed) {
    if (checkpoint.config && tensor.format != view.declared_format) {
      throw Error(ErrorCode::InvalidInput,
                  fmt::format("is stored as {}, which the config does not declare, so a loader "
                              "would miss it; compress or decompress the folder to mend that",
                              tensor.format),
                  checkpoint.path, describe("tensor", tensor.name));
    }
  }
  sparse::require_declared_targets(view);
}

}  // namespace graftwork
