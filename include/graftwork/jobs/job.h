#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "graftwork/formats/safetensors/checkpoint.h"

// A job is a checkpoint's files and a chain of lazy transforms, from named tensors to named
// tensors. Each link is planned on the result of those before it. run.h writes the result.
namespace graftwork {

/// A way to make lazy tensors of others, such as pruning. It is a constant that outlives every job.
struct Transform {
  std::string_view name;  ///< By which another machine finds it in its `TaskCatalog`.

  /// Reads next to nothing, and gives the same bytes for the same arguments on any machine.
  TensorMap (*apply)(const TensorMap& inputs, const std::string& settings) = nullptr;

  /// Whether a copy of the weights in another format, beside the checkpoint, still fits it after.
  bool keeps_copies_valid = false;
};

/// The source of a transform's result may be one too. It measures something, such as an error, as
/// it is read.
class Gauge {
 public:
  Gauge() = default;
  virtual ~Gauge() = default;
  Gauge(const Gauge&) = delete;
  Gauge& operator=(const Gauge&) = delete;

  /// Empty until all of the source has been read.
  virtual std::vector<double> reading() const = 0;
};

/// By `TensorEdit::key`.
using Readings = std::map<std::string, std::vector<double>>;

/// One use of a transform. Its results replace the inputs. One with a new name goes into the shard
/// of the first input.
struct TensorEdit {
  const Transform* transform = nullptr;
  std::vector<std::string> inputs;
  std::string settings;  ///< Bytes that only the transform reads.

  /// With no transform: the results, which were computed on this machine and can run on no other.
  TensorMap results;

  // Filled in by `apply_plan`:
  std::vector<std::string> outputs;
  std::shared_ptr<const Gauge> gauge;

  /// The same on any machine.
  std::string key() const { return inputs.front() + '\0' + settings; }
};

/// What one step, such as `plan_compress`, does to a checkpoint. All else is copied.
struct CheckpointPlan {
  std::vector<TensorEdit> edits;      ///< In order.
  std::optional<ModelConfig> config;  ///< The new one, if it changes.
};

struct CheckpointJob {
  Checkpoint checkpoint;          ///< The lazy result so far. Its shards still hold the old files.
  std::vector<TensorEdit> edits;  ///< What leads from those files to that result.
  std::vector<std::string> warnings;
};

/// A job that copies the checkpoint as it is stored.
inline CheckpointJob open_job(const std::filesystem::path& path) { return {load_checkpoint(path)}; }

/// Adds a link to the chain, in time that goes with the number of tensors and not with their size.
/// Throws if an input is missing, or the name of a result is taken.
CheckpointJob apply_plan(CheckpointJob job, const CheckpointPlan& plan);

}  // namespace graftwork
