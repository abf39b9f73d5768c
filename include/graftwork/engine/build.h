#pragma once

#include <map>
#include <optional>

#include "graftwork/engine/partition.h"
#include "graftwork/network/profiles.h"
#include "graftwork/runtime/verify_results.h"

namespace graftwork {

/// What is given here and the provider cannot honour is an error.
struct BuildOptions {
  std::string provider = "tensorrt";  ///< Or "tensorrt-rtx" or "openvino".

  /// Its `providers` are not used. Its `provider_options` may not contradict the fields below.
  RuntimeOptions runtime;

  std::optional<OperatorTable> table;            ///< By default TensorRT's.
  std::optional<uint64_t> minimum_segment_size;  ///< By default 3.
  std::optional<uint64_t> workspace_bytes;       ///< By default 16 MiB.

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
/// makes no engine, and then the model is as it was.
BuildReport build_engines(Model& model, const BuildOptions& options);

/// As `verify_results`, with the original on the CPU and the result on its provider, at the optimal
/// sizes of its first profile.
VerifyReport verify_engines(const Model& original, const Model& built, const BuildOptions& options,
                            const BuildReport& report, VerifyOptions verifying);

}  // namespace graftwork
