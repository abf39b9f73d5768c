#include "graftwork/jobs/run.h"

#include <fmt/format.h>

#include <algorithm>
#include <system_error>

#include "internal/formats/safetensors/file.h"
#include "internal/formats/safetensors/folder.h"
#include "internal/jobs/shards.h"
#include "internal/tensor/file_source.h"

namespace graftwork {
namespace fs = std::filesystem;
namespace {

/// A file whose tensors are renamed would no longer fit the config and the index beside it.
void require_standalone_file(const CheckpointJob& job, const fs::path& output) {
  const bool renames = std::ranges::any_of(
      job.edits, [](const TensorEdit& edit) { return edit.outputs != edit.inputs; });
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

uint64_t write_shard(const CheckpointJob& job, size_t shard, const fs::path& path,
                     const JobOptions& options) {
  const Checkpoint& checkpoint = job.checkpoint;
  const Checkpoint::Shard& own = checkpoint.shards.at(shard);
  if (own.tensor_names.empty() && checkpoint.index) {
    return 0;
  }
  Safetensors content = {.metadata = own.metadata};
  for (const std::string& name : own.tensor_names) {
    content.tensors.emplace(name, checkpoint.tensors.at(name));
  }
  const SourcePtr bytes = safetensors_source(content);
  const std::string activity = fmt::format("writing {}/{}", shard + 1, checkpoint.shards.size());
  ProgressMeter meter(options.execution, activity, bytes->size());
  OutputFile file(path);
  copy_to_file(*bytes, file, options.execution, meter);
  if (options.check) {
    options.check(file.staged_path());
  }
  own.file->verify_unchanged();
  file.commit();
  return bytes->size();
}

CheckpointOutput run_job(const CheckpointJob& job, const fs::path& output,
                         const JobOptions& options) {
  const Checkpoint& checkpoint = job.checkpoint;
  if (!checkpoint.is_folder) {
    require_standalone_file(job, output);
    return {output, total_bytes(checkpoint.tensors), write_shard(job, 0, output, options),
            job.warnings};
  }
  require_usable_target(job, output);  // If that fails, fail before the long work.
  OutputFolder folder(output);
  std::vector<uint64_t> sizes;
  if (options.run_tasks) {
    sizes = write_shards_remotely(job, folder.staging(), options.run_tasks);
  }
  for (size_t shard = sizes.size(); shard < checkpoint.shards.size(); ++shard) {
    sizes.push_back(write_shard(job, shard, folder.staging() / checkpoint.shards[shard].name,
                                {.execution = options.execution}));
  }
  CheckpointOutput report = commit_checkpoint(job, sizes, folder, options);
  report.path = output;
  return report;
}

}  // namespace graftwork
