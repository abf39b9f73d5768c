#pragma once

#include <map>
#include <optional>

#include "graftwork/engine/partition.h"
#include "graftwork/network/profiles.h"
#include "graftwork/runtime/verify_results.h"

namespace graftwork {

/// What is given here and the provider cannot honour is an error.
struct BuildOptions {
  /// Or "tensorrt-rtx" or "openvino". A native engine goes by `runtime.tensorrt` instead.
  std::string provider = "tensorrt";

  /// Its `providers` are not used. Its `provider_options` may not contradict the fields below.
  RuntimeOptions runtime;

  std::optional<OperatorTable> table;            ///< By default the provider's.
  std::optional<uint64_t> minimum_segment_size;  ///< By default 3.
  std::optional<uint64_t> workspace_bytes;  ///< By default TensorRT's: all of the GPU's memory.

  // Ranges for inputs that are not fixed. By default the profiles in the model's metadata.
  std::vector<ProfileSpec> profiles;
  std::optional<int64_t> max_batch_size;  ///< For the first axis of each input.

  bool fp16 = false;  ///< Casts the graph first.
  bool int8 = false;  ///< This and the next check that the graph is quantized so.
  bool fp8 = false;
  bool sparse_weights = false;
  bool refittable = false;

  /// Compiles nothing. The report has the options with which the first run builds into this folder.
  std::filesystem::path cache;

  Execution execution;

  // Only for a native engine:

  /// Without any range, the engine is built for just the sizes of these inputs.
  std::optional<InputOptions> inputs;

  std::vector<std::string> compute_capabilities;  ///< Such as "8.9". By default all that it knows.
  bool strip_weights = false;                     ///< The engine is then refittable too.
  bool tf32 = false;
  bool will_run = false;  ///< If so, a machine without a GPU is an error before the build.
  std::filesystem::path load_timing_cache;
  std::filesystem::path save_timing_cache;  ///< What it holds already is used and kept.
  std::filesystem::path scratch;  ///< For the files that TensorRT reads. By default TMPDIR.
};

struct BuildReport {
  struct Built {
    std::string node;
    uint64_t bytes = 0;
  };

  std::vector<Built> engines;
  uint64_t host_nodes = 0;
  std::map<std::string, std::string> provider_options;  ///< Less the segments' own ranges.
  std::vector<std::string> warnings;
};

/// Partitions the model, has ONNX Runtime's provider compile each segment by itself, and puts the
/// EPContext nodes in their place. Memory holds the engines. Throws if the provider is missing or
/// makes no engine, and then the model is as it was. TensorRT's providers load an engine only if it
/// is the whole graph, so for them anything else is refused.
BuildReport build_engines(Model& model, const BuildOptions& options);

/// `inputs` with the optimal sizes of the model's first profile, where they do not say otherwise.
InputOptions at_optimal_sizes(const Model& built, InputOptions inputs);

/// As `verify_results`, with the original on the CPU and the result on its provider or on TensorRT,
/// `at_optimal_sizes`.
VerifyReport verify_engines(const Model& original, const Model& built, const BuildOptions& options,
                            const BuildReport& report, VerifyOptions verifying);

}  // namespace graftwork
