#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <system_error>

#include "internal/base/text.h"
#include "internal/formats/safetensors/folder.h"
#include "internal/jobs/shards.h"
#include "internal/tensor/file_source.h"

namespace graftwork {
namespace fs = std::filesystem;
namespace {

void write_source(const ByteSource& bytes, const fs::path& path, const Execution& execution) {
  OutputFile file(path);
  ProgressMeter meter(execution, "copying", bytes.size());
  copy_to_file(bytes, file, execution, meter);
  file.commit();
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
OtherFiles prepare_target(const CheckpointJob& job, const fs::path& target) {
  const Checkpoint& input = job.checkpoint;
  const bool in_place = leads_into(target, input.path) && leads_into(input.path, target);
  if (!in_place && (leads_into(target, input.path) || leads_into(input.path, target))) {
    throw Error(ErrorCode::InvalidArgument,
                "neither the input nor the output may be inside the other", target);
  }
  OtherFiles others = other_files(input);
  const bool keeps_copies_valid = std::ranges::all_of(job.edits, [](const TensorEdit& edit) {
    return edit.transform != nullptr && edit.transform->keeps_copies_valid;
  });
  require_checkpoint_folder(target, unsharded_name(input),
                            in_place && keeps_copies_valid ? others.copies : FileSet());
  if (in_place) {
    others.copies.clear();
  }
  return others;
}

}  // namespace

void require_usable_target(const CheckpointJob& job, const fs::path& target) {
  prepare_target(job, target);
}

CheckpointOutput commit_checkpoint(const CheckpointJob& job, const ShardLayout& layout,
                                   const std::vector<uint64_t>& shard_sizes, OutputFolder& output,
                                   const JobOptions& options) {
  const Checkpoint& checkpoint = job.checkpoint;
  const OtherFiles others = prepare_target(job, output.target());
  CheckpointOutput report = {.path = output.target(),
                             .tensor_bytes = total_bytes(checkpoint.tensors),
                             .warnings = job.warnings,
                             .shards = layout.shards.size()};
  for (const Checkpoint::Shard& input : checkpoint.shards) {
    input.file->verify_unchanged();
  }
  TextMap shard_of_tensor;
  for (size_t index = 0; index < layout.shards.size(); ++index) {
    const OutputShard& shard = layout.shards[index];
    std::error_code missing;
    if (fs::file_size(output.staging() / shard.name, missing) != shard_sizes.at(index)) {
      throw Error(ErrorCode::Io, fmt::format("the shard '{}' has not been written", shard.name),
                  output.target());
    }
    report.file_bytes += shard_sizes.at(index);
    for (const std::string& name : shard.tensor_names) {
      shard_of_tensor.emplace(name, shard.name);
    }
  }
  if (layout.index) {
    const std::string text =
        rebuild_index(layout.index->text, shard_of_tensor, report.tensor_bytes);
    write_file(output.staging() / layout.index->name, text);
  }
  if (checkpoint.config) {
    write_file(output.staging() / kConfigName, checkpoint.config->text());
  }
  copy_companions(checkpoint, others.companions, output.staging(), options.execution, report);
  if (!others.copies.empty()) {
    report.warnings.push_back("other copies of the weights would be stale, and were left out: " +
                              list_files(others.copies));
  }
  if (options.check) {
    options.check(output.staging());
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

}  // namespace graftwork
