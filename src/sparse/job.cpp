#include "graftwork/sparse/job.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <system_error>

#include "graftwork/tensor/measure.h"
#include "internal/base/text.h"
#include "internal/formats/safetensors/folder.h"
#include "internal/formats/safetensors/names.h"
#include "internal/sparse/format.h"
#include "internal/tensor/file_source.h"
#include "internal/tensor/two_four.h"
#include "sparse/remote.h"

namespace graftwork {
namespace fs = std::filesystem;
namespace {

void add_transformed(const std::string& name, Tensor tensor, const TensorAction& action,
                     TensorMap& result) {
  if (action.prune_stride != 0) {
    tensor = prune_two_four(tensor, action.prune_stride);
  }
  if (action.format.empty()) {
    result.emplace(name, tensor);
    return;
  }
  const SparseFormat* const format = find_sparse_format(action.format);
  const std::optional<std::string> module = module_of_weight(name);
  if (format == nullptr || !module) {
    throw Error(ErrorCode::InvalidArgument, fmt::format("cannot be stored as '{}'", action.format),
                {}, describe("tensor", name));
  }
  for (const auto& [part, stored] : format->encode(tensor, action.profile)) {
    result.emplace(*module + "." + part, stored);
  }
}

void write_source(const ByteSource& bytes, const fs::path& path, const Execution& execution) {
  OutputFile file(path);
  ProgressMeter meter(execution, "copying", bytes.size());
  copy_to_file(bytes, file, execution, meter);
  file.commit();
}

/// Throws unless the checkpoint at `written` decodes to the dense tensors that the plan keeps.
void verify_written(const DenseView& input, const CheckpointPlan& plan, const fs::path& written,
                    const Execution& execution) {
  const TensorMap output = open_dense(written).checkpoint.tensors;
  for (auto [name, tensor] : input.checkpoint.tensors) {
    const auto action = plan.actions.find(name);
    if (action != plan.actions.end() && action->second.skip) {
      continue;
    }
    if (action != plan.actions.end() && action->second.prune_stride != 0) {
      tensor = prune_two_four(tensor, action->second.prune_stride);
    }
    const auto found = output.find(name);
    if (found == output.end() || found->second.dtype() != tensor.dtype() ||
        found->second.shape() != tensor.shape() ||
        compare_tensors(tensor, found->second, {}, execution).differing != 0) {
      throw Error(ErrorCode::CheckFailed, "does not read back the same, so nothing was written",
                  input.checkpoint.path, describe("tensor", name));
    }
  }
}

ShardResult write_shard_as(const DenseView& input, const CheckpointPlan& plan, size_t index,
                           const fs::path& path, const Execution& execution) {
  const Checkpoint& checkpoint = input.checkpoint;
  const Checkpoint::Shard& shard = checkpoint.shards.at(index);
  TensorMap dense;
  for (const std::string& name : shard.tensor_names) {
    dense.emplace(name, checkpoint.tensors.at(name));
  }
  const Safetensors content = {apply_plan(plan, dense), shard.metadata};
  ShardResult result = {.shard = shard.name, .tensor_bytes = total_bytes(content.tensors)};
  for (const auto& [name, tensor] : content.tensors) {
    result.tensor_names.push_back(name);
  }
  if (content.tensors.empty() && checkpoint.index) {
    return result;
  }

  const SourcePtr bytes = safetensors_source(content);
  const std::string activity = fmt::format("writing {}/{}", index + 1, checkpoint.shards.size());
  ProgressMeter meter(execution, activity, bytes->size());
  OutputFile file(path);
  copy_to_file(*bytes, file, execution, meter);
  if (plan.verify && !checkpoint.is_folder) {
    verify_written(input, plan, file.staged_path(), execution);
  }
  shard.file->verify_unchanged();
  file.commit();
  result.file_bytes = bytes->size();
  return result;
}

bool looks_like_weights(const fs::path& file) {
  constexpr std::array<std::string_view, 3> kExtensions = {".safetensors", ".pt", ".pth"};
  return std::ranges::find(kExtensions, lower_case_extension(file)) != kExtensions.end();
}

void copy_companions(const Checkpoint& input, const FileSet& files, const fs::path& folder,
                     const Execution& execution, CheckpointOutput& report) {
  FileSet weights;
  for (const fs::path& file : files) {
    const auto source = std::make_shared<InputFile>(input.path / file);
    write_source(*file_source(source), folder / file, execution);
    source->verify_unchanged();
    std::error_code ignored;  // Not every file system has permissions.
    fs::permissions(folder / file, fs::status(source->path()).permissions() & fs::perms::owner_exec,
                    fs::perm_options::add, ignored);
    if (looks_like_weights(file)) {
      weights.insert(file);
    }
  }
  if (!weights.empty()) {
    report.warnings.push_back("other files with tensors were copied unchanged: " +
                              list_files(weights));
  }
}

/// Throws unless the target can take the output. Returns the input's other files, with as `copies`
/// those that the output goes without.
OtherFiles prepare_target(const Checkpoint& input, const CheckpointPlan& plan,
                          const fs::path& target) {
  const bool in_place = leads_into(target, input.path) && leads_into(input.path, target);
  if (!in_place && (leads_into(target, input.path) || leads_into(input.path, target))) {
    throw Error(ErrorCode::InvalidArgument,
                "neither the input nor the output may be inside the other", target);
  }
  OtherFiles others = other_files(input);
  const bool only_decodes = std::ranges::all_of(plan.actions, [](const auto& entry) {
    return entry.second.prune_stride == 0 && entry.second.format.empty();
  });
  require_checkpoint_folder(target, unsharded_name(input),
                            in_place && only_decodes ? others.copies : FileSet());
  if (in_place) {
    others.copies.clear();
  }
  return others;
}

/// A file whose tensors are renamed would no longer fit the config and the index beside it.
void require_standalone_file(const DenseView& input, const CheckpointPlan& plan,
                             const fs::path& output) {
  const bool renames =
      !input.compressed.empty() || std::ranges::any_of(plan.actions, [](const auto& entry) {
        return entry.second.skip || !entry.second.format.empty();
      });
  const fs::path folder = folder_of(output);
  const FileSet members = checkpoint_files_in(folder, std::string(kUsualFileName));
  std::error_code ignored;
  const bool is_shard = members.size() > 1 && members.contains(output.filename());
  const bool is_loaded_by_name =
      has_usual_stem(output.filename().string()) && fs::exists(folder / kConfigName, ignored);
  if (renames && (is_shard || is_loaded_by_name)) {
    throw Error(ErrorCode::InvalidArgument,
                "is part of a checkpoint whose config and index would no longer fit it; give the "
                "folders as input and output",
                output);
  }
}

}  // namespace

CheckpointPlan copying_plan(const DenseView& input) {
  const std::optional<ModelConfig>& config = input.checkpoint.config;
  return {.config = config ? std::optional(config->text()) : std::nullopt};
}

TensorMap apply_plan(const CheckpointPlan& plan, const TensorMap& dense) {
  TensorMap result;
  for (const auto& [name, tensor] : dense) {
    const auto action = plan.actions.find(name);
    if (action == plan.actions.end()) {
      result.emplace(name, tensor);
    } else if (!action->second.skip) {
      add_transformed(name, tensor, action->second, result);
    }
  }
  return result;
}

ShardResult write_shard(const DenseView& input, const CheckpointPlan& plan, size_t shard,
                        const fs::path& folder, const Execution& execution) {
  return write_shard_as(input, plan, shard, folder / input.checkpoint.shards.at(shard).name,
                        execution);
}

CheckpointOutput commit_checkpoint(const DenseView& input, const CheckpointPlan& plan,
                                   const std::vector<ShardResult>& results, OutputFolder& output,
                                   const Execution& execution) {
  const Checkpoint& checkpoint = input.checkpoint;
  const OtherFiles others = prepare_target(checkpoint, plan, output.target());
  CheckpointOutput report = {.path = output.target(), .warnings = input.warnings};
  TextMap shard_of_tensor;
  for (const Checkpoint::Shard& shard : checkpoint.shards) {
    const auto result = std::ranges::find(results, shard.name, &ShardResult::shard);
    std::error_code missing;
    if (result == results.end() ||
        (result->file_bytes != 0 &&
         fs::file_size(output.staging() / shard.name, missing) != result->file_bytes)) {
      throw Error(ErrorCode::Io, fmt::format("the shard '{}' has not been written", shard.name),
                  output.target());
    }
    shard.file->verify_unchanged();
    report.tensor_bytes += result->tensor_bytes;
    report.file_bytes += result->file_bytes;
    for (const std::string& name : result->tensor_names) {
      shard_of_tensor.emplace(name, shard.name);
    }
  }
  if (checkpoint.index) {
    const std::string text =
        rebuild_index(checkpoint.index->text, shard_of_tensor, report.tensor_bytes);
    write_file(output.staging() / checkpoint.index->name, text);
  }
  if (plan.config) {
    write_file(output.staging() / kConfigName, *plan.config);
  }
  copy_companions(checkpoint, others.companions, output.staging(), execution, report);
  if (!others.copies.empty()) {
    report.warnings.push_back("other copies of the weights would be stale, and were left out: " +
                              list_files(others.copies));
  }
  if (plan.verify) {
    verify_written(input, plan, output.staging(), execution);
  }

  std::vector<fs::path> kept =
      output.commit(checkpoint_files_in(output.target(), unsharded_name(checkpoint)));
  std::erase_if(kept, [](const fs::path& file) { return file.string().starts_with('.'); });
  if (!kept.empty()) {
    report.warnings.push_back(fmt::format("the output folder keeps {} from before, such as '{}'",
                                          count_of(kept.size(), "file"),
                                          std::ranges::min(kept).string()));
  }
  return report;
}

CheckpointOutput run_plan(const DenseView& input, const CheckpointPlan& plan,
                          const fs::path& output, const Execution& execution,
                          const TaskRunner& run_tasks) {
  const Checkpoint& checkpoint = input.checkpoint;
  if (!checkpoint.is_folder) {
    require_standalone_file(input, plan, output);
    const ShardResult result = write_shard_as(input, plan, 0, output, execution);
    return {output, result.tensor_bytes, result.file_bytes, input.warnings};
  }
  prepare_target(checkpoint, plan, output);  // If that fails, fail before the long work.
  OutputFolder folder(output);
  std::vector<ShardResult> results;
  if (run_tasks) {
    results = sparse::write_elsewhere(input, plan, folder.staging(), run_tasks);
  }
  for (size_t shard = results.size(); shard < checkpoint.shards.size(); ++shard) {
    results.push_back(write_shard(input, plan, shard, folder.staging(), execution));
  }
  CheckpointOutput report = commit_checkpoint(input, plan, results, folder, execution);
  report.path = output;
  return report;
}

}  // namespace graftwork
