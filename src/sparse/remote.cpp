#include "sparse/remote.h"

#include <nlohmann/json.hpp>

namespace graftwork {
namespace fs = std::filesystem;

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(SparsityProfile, nonzeros, is_two_four, tile_nonzeros)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TensorAction, skip, prune_stride, format, profile)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ShardResult, shard, tensor_names, tensor_bytes, file_bytes)

namespace {

using Json = nlohmann::json;

/// Unlike JSON's text, it takes paths that are not UTF-8.
std::string pack(const Json& message) {
  std::string bytes;
  Json::to_msgpack(message, bytes);
  return bytes;
}

/// A module's parts may lie in several shards, so a task depends on them all.
Json fingerprint_of(const Checkpoint& checkpoint) {
  Json files = Json::array();
  for (const Checkpoint::Shard& shard : checkpoint.shards) {
    files.push_back({shard.name, shard.file->size(), shard.file->modified()});
  }
  return files;
}

/// `describe` says what is to be done with a shard.
std::vector<Json> run_for_each_shard(
    const DenseView& input, const TaskRunner& run_tasks,
    const std::function<Json(const Checkpoint::Shard&)>& describe) {
  const Checkpoint& checkpoint = input.checkpoint;
  std::vector<std::string> tasks;
  for (const Checkpoint::Shard& shard : checkpoint.shards) {
    Json task = describe(shard);
    task.update({{"version", GRAFTWORK_VERSION},
                 {"input", fs::absolute(checkpoint.path).string()},
                 {"files", fingerprint_of(checkpoint)},
                 {"shard", tasks.size()}});
    tasks.push_back(pack(task));
  }
  std::vector<Json> results;
  for (const std::string& result : run_tasks(tasks)) {
    results.push_back(Json::from_msgpack(result));
  }
  if (results.size() != tasks.size()) {
    throw Error(ErrorCode::InvalidArgument, "the task runner must give one result for each task");
  }
  return results;
}

Error not_shared(const std::string& cause, const fs::path& path) {
  return {ErrorCode::Io, cause + "; every machine must see the same files under the same paths",
          path};
}

DenseView open_input(const Json& task) {
  if (task.at("version") != GRAFTWORK_VERSION) {
    throw Error(ErrorCode::Unsupported, "a task is from Graftwork " +
                                            task.at("version").get<std::string>() +
                                            ", and its worker has " GRAFTWORK_VERSION);
  }
  const fs::path path = task.at("input").get<std::string>();
  if (std::error_code ignored; !fs::exists(path, ignored)) {
    throw not_shared("is missing on a worker", path);
  }
  DenseView input = open_dense(path);
  if (fingerprint_of(input.checkpoint) != task.at("files")) {
    throw not_shared("has changed, or is another checkpoint on a worker", path);
  }
  return input;
}

Json count_zeros(const DenseView& input, const Json& task, const Execution& execution) {
  std::vector<Tensor> tensors;
  for (const Json& name : task.at("profile")) {
    tensors.push_back(input.checkpoint.tensors.at(name));
  }
  return profile_tensors(tensors, execution);
}

Json write(const DenseView& input, const Json& task, const Execution& execution) {
  const fs::path folder = task.at("folder").get<std::string>();
  if (std::error_code ignored; !fs::is_directory(folder, ignored)) {
    throw not_shared("is missing on a worker", folder);
  }
  return write_shard(input, {.actions = task.at("actions")}, task.at("shard"), folder, execution);
}

}  // namespace

std::string run_task(const std::string& task, const Execution& execution) {
  try {
    const Json parsed = Json::from_msgpack(task);
    const DenseView input = open_input(parsed);
    return pack((parsed.contains("profile") ? count_zeros : write)(input, parsed, execution));
  } catch (const Json::exception&) {
    throw Error(ErrorCode::InvalidInput, "a task is damaged");
  }
}

std::vector<SparsityProfile> sparse::profile_elsewhere(const DenseView& input,
                                                       const std::vector<std::string>& names,
                                                       const TaskRunner& run_tasks) {
  std::map<std::string, size_t> places;
  for (const std::string& name : names) {
    places.emplace(name, places.size());
  }
  std::vector<size_t> order;
  const auto describe = [&](const Checkpoint::Shard& shard) {
    Json own = Json::array();
    for (const std::string& name : shard.tensor_names) {
      if (const auto place = places.find(name); place != places.end()) {
        own.push_back(name);
        order.push_back(place->second);
      }
    }
    return Json{{"profile", own}};
  };
  std::vector<SparsityProfile> profiles(names.size());
  size_t next = 0;
  for (const Json& result : run_for_each_shard(input, run_tasks, describe)) {
    for (const Json& profile : result) {
      profiles.at(order.at(next++)) = profile;
    }
  }
  return profiles;
}

std::vector<ShardResult> sparse::write_elsewhere(const DenseView& input, const CheckpointPlan& plan,
                                                 const fs::path& folder,
                                                 const TaskRunner& run_tasks) {
  const auto describe = [&](const Checkpoint::Shard& shard) {
    Json actions = Json::object();
    for (const std::string& name : shard.tensor_names) {
      if (const auto action = plan.actions.find(name); action != plan.actions.end()) {
        actions[name] = action->second;
      }
    }
    return Json{{"actions", actions}, {"folder", fs::absolute(folder).string()}};
  };
  return Json(run_for_each_shard(input, run_tasks, describe));
}

}  // namespace graftwork
