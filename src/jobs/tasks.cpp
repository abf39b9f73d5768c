#include "graftwork/jobs/tasks.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include "internal/base/message.h"
#include "internal/jobs/shards.h"

// A task names the files, some tensors, and the edits that lead from the ones to the others. Its
// worker makes those edits again, and then scans the tensors or writes them.
namespace graftwork {
namespace fs = std::filesystem;
namespace {

using Names = std::vector<std::string>;

/// An edit's inputs may lie in several shards, so a task depends on them all.
Message fingerprint_of(const Checkpoint& checkpoint) {
  Message files = Message::array();
  for (const Checkpoint::Shard& shard : checkpoint.shards) {
    files.push_back({shard.name, shard.file->size(), shard.file->modified()});
  }
  return files;
}

/// Only the edits that those tensors depend on, or a task would grow with the whole checkpoint.
Message edits_behind(const CheckpointJob& job, const Names& tensors) {
  std::set<std::string> involved(tensors.begin(), tensors.end());
  const auto is_involved = [&](const std::string& name) { return involved.contains(name); };
  std::vector<Message> edits;
  for (const TensorEdit& edit : std::views::reverse(job.edits)) {
    // An edit that merely frees a name for a later one is needed too.
    if (std::ranges::any_of(edit.outputs, is_involved) ||
        std::ranges::any_of(edit.inputs, is_involved)) {
      if (edit.transform == nullptr) {
        throw Error(
            ErrorCode::Unsupported,
            "a calibrated checkpoint can be written only by the machine that calibrated it");
      }
      involved.insert(edit.inputs.begin(), edit.inputs.end());
      involved.insert(edit.outputs.begin(), edit.outputs.end());
      edits.push_back({{"transform", edit.transform->name},
                       {"inputs", edit.inputs},
                       {"settings", edit.settings}});
    }
  }
  std::ranges::reverse(edits);
  return edits;
}

/// One task for each shard. `work` has the members that say what to do.
template <typename Result>
std::vector<Result> run_for_each_shard(const CheckpointJob& job, Message work,
                                       const std::vector<OutputShard>& shards,
                                       const TaskRunner& run_tasks) {
  work.update({{"version", GRAFTWORK_VERSION},
               {"input", fs::absolute(job.checkpoint.path).string()},
               {"files", fingerprint_of(job.checkpoint)}});
  std::vector<std::string> tasks;
  for (const auto& [name, metadata, tensors] : shards) {
    work.update({{"shard", name},
                 {"metadata", metadata ? Message(*metadata) : Message()},
                 {"tensors", tensors},
                 {"edits", edits_behind(job, tensors)}});
    tasks.push_back(encode_message(work));
  }
  const std::vector<std::string> replies = run_tasks(tasks);
  if (replies.size() != tasks.size()) {
    throw Error(ErrorCode::InvalidArgument, "the task runner must give one result for each task");
  }
  std::vector<Result> results;
  for (const std::string& reply : replies) {
    results.push_back(guard_messages(
        [&] { return decode_message(reply).get<Result>(); },
        [] { return Error(ErrorCode::InvalidInput, "the result of a task is damaged"); }));
  }
  return results;
}

std::vector<std::string> scan_here(const CheckpointJob& job, const Scan& scan, const Names& names,
                                   const Execution& execution) {
  std::vector<Tensor> tensors;
  for (const std::string& name : names) {
    tensors.push_back(job.checkpoint.tensors.at(name));
  }
  return scan.run(tensors, execution);
}

Error not_shared(const std::string& cause, const fs::path& path) {
  return {ErrorCode::Io, cause + "; every machine must see the same files under the same paths",
          path};
}

template <typename Entry>
const Entry& find_in_catalog(const std::vector<const Entry*>& entries, const std::string& name) {
  const auto found = std::ranges::find(entries, name, &Entry::name);
  if (found == entries.end()) {
    throw Error(ErrorCode::Unsupported,
                fmt::format("a task needs '{}', which its worker lacks", name));
  }
  return **found;
}

CheckpointJob rebuild_job(const Message& task, const TaskCatalog& catalog) {
  if (task.at("version") != GRAFTWORK_VERSION) {
    throw Error(ErrorCode::Unsupported, "a task is from Graftwork " +
                                            task.at("version").get<std::string>() +
                                            ", and its worker has " GRAFTWORK_VERSION);
  }
  const fs::path path = task.at("input").get<std::string>();
  if (std::error_code ignored; !fs::exists(path, ignored)) {
    throw not_shared("is missing on a worker", path);
  }
  CheckpointJob job = open_job(path);
  if (fingerprint_of(job.checkpoint) != task.at("files")) {
    throw not_shared("has changed, or is another checkpoint on a worker", path);
  }
  CheckpointPlan plan;
  for (const Message& edit : task.at("edits")) {
    plan.edits.push_back({&find_in_catalog(catalog.transforms, edit.at("transform")),
                          edit.at("inputs"), edit.at("settings")});
  }
  return apply_plan(std::move(job), plan);
}

Message perform(const Message& task, const TaskCatalog& catalog, const Execution& execution) {
  CheckpointJob job = rebuild_job(task, catalog);
  if (task.contains("scan")) {
    return scan_here(job, find_in_catalog(catalog.scans, task.at("scan")), task.at("tensors"),
                     execution);
  }
  const fs::path folder = task.at("folder").get<std::string>();
  if (std::error_code ignored; !fs::is_directory(folder, ignored)) {
    throw not_shared("is missing on a worker", folder);
  }
  OutputShard shard = {.name = task.at("shard"), .tensor_names = task.at("tensors")};
  if (!task.at("metadata").is_null()) {
    shard.metadata = task.at("metadata").get<TextMap>();
  }
  const uint64_t size = write_shard(job, shard, folder / shard.name, {.execution = execution});
  return Message::array({size, read_gauges(job)});
}

}  // namespace

std::string run_task(const std::string& task, const TaskCatalog& catalog,
                     const Execution& execution) {
  return guard_messages(
      [&] { return encode_message(perform(decode_message(task), catalog, execution)); },
      [] { return Error(ErrorCode::InvalidInput, "a task is damaged"); });
}

std::vector<std::string> run_scan(const CheckpointJob& job, const Scan& scan, const Names& names,
                                  const Execution& execution, const TaskRunner& run_tasks) {
  if (!run_tasks || !job.checkpoint.is_folder) {
    return scan_here(job, scan, names, execution);
  }
  std::map<std::string, size_t> places;
  for (const std::string& name : names) {
    places.emplace(name, places.size());
  }
  std::vector<OutputShard> by_shard;
  for (const Checkpoint::Shard& shard : job.checkpoint.shards) {
    std::ranges::copy_if(shard.tensor_names,
                         std::back_inserter(by_shard.emplace_back().tensor_names),
                         [&](const std::string& name) { return places.contains(name); });
  }
  auto results =
      run_for_each_shard<std::vector<std::string>>(job, {{"scan", scan.name}}, by_shard, run_tasks);
  std::vector<std::string> findings(names.size());
  for (size_t shard = 0; shard < by_shard.size(); ++shard) {
    const Names& own = by_shard[shard].tensor_names;
    for (size_t index = 0; index < own.size(); ++index) {
      findings[places.at(own[index])] = std::move(results[shard].at(index));
    }
  }
  return findings;
}

std::vector<uint64_t> write_shards_remotely(const CheckpointJob& job, const ShardLayout& layout,
                                            const fs::path& folder, const TaskRunner& run_tasks,
                                            Readings& readings) {
  std::vector<uint64_t> sizes;
  for (auto& [size, own] : run_for_each_shard<std::pair<uint64_t, Readings>>(
           job, {{"folder", fs::absolute(folder).string()}}, layout.shards, run_tasks)) {
    sizes.push_back(size);
    readings.merge(own);
  }
  return sizes;
}

}  // namespace graftwork
