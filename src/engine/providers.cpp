#include "engine/providers.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace graftwork::engine {
namespace {

constexpr uint64_t kUsualWorkspaceBytes = uint64_t{16} << 20;

void refuse_if(bool is_asked, const std::string& provider, const std::string& what) {
  if (is_asked) {
    throw Error(ErrorCode::Unsupported,
                fmt::format("the {} provider cannot honour {}", provider, what));
  }
}

std::string workspace_of(const BuildOptions& options) {
  return std::to_string(options.workspace_bytes.value_or(kUsualWorkspaceBytes));
}

/// No flag for precision is set: each would make the network weakly typed, and the graph has its
/// types.
Settings for_tensorrt(const BuildOptions& options) {
  Settings settings = {{"trt_max_workspace_size", workspace_of(options)},
                       {"trt_min_subgraph_size", "1"}};
  if (options.sparse_weights) {
    settings["trt_sparsity_enable"] = "1";
  }
  if (!options.cache.empty()) {
    settings["trt_min_subgraph_size"] = std::to_string(
        options.minimum_segment_size.value_or(PartitionOptions().minimum_segment_size));
    settings["trt_engine_cache_enable"] = "1";
    settings["trt_engine_cache_path"] = options.cache;
  }
  return settings;
}

Settings for_tensorrt_rtx(const BuildOptions& options) {
  refuse_if(!options.cache.empty(), options.provider,
            "--cache: it caches kernels, and not engines");
  return {{"nv_max_workspace_size", workspace_of(options)}};
}

Settings for_openvino(const BuildOptions& options) {
  refuse_if(options.workspace_bytes.has_value(), options.provider, "--workspace-size");
  refuse_if(options.fp8, options.provider, "--fp8");
  Settings settings = {{"device_type", "CPU"}};
  if (!options.cache.empty()) {
    refuse_if(options.minimum_segment_size.has_value(), options.provider,
              "--minimum-segment-size with --cache");
    settings["cache_dir"] = options.cache;
  }
  return settings;
}

/// "x[1..4,8]".
std::string openvino_ranges(const Profile& profile) {
  std::vector<std::string> inputs;
  for (const auto& [input, is_shape_tensor, range] : profile) {
    std::vector<std::string> axes;
    for (size_t axis = 0; axis < range.min.size(); ++axis) {
      const int64_t low = range.min[axis];
      const int64_t high = range.max[axis];
      axes.push_back(low == high ? std::to_string(low) : fmt::format("{}..{}", low, high));
    }
    if (!is_shape_tensor) {
      inputs.push_back(fmt::format("{}[{}]", input, fmt::join(axes, ",")));
    }
  }
  return fmt::format("{}", fmt::join(inputs, ","));
}

}  // namespace

Settings general_settings(const BuildOptions& options) {
  const std::map<std::string, Settings (*)(const BuildOptions&)> makers = {
      {"tensorrt", for_tensorrt}, {"tensorrt-rtx", for_tensorrt_rtx}, {"openvino", for_openvino}};
  if (!makers.contains(options.provider)) {
    throw Error(ErrorCode::InvalidArgument, "the provider is tensorrt, tensorrt-rtx or openvino");
  }
  // Its only refittable engines take nothing but the weights that they were built with.
  refuse_if(options.refittable, options.provider,
            "--refittable; give the files of `partition --save-segments` to `trtexec --refit`");
  refuse_if(options.sparse_weights && options.provider != "tensorrt", options.provider,
            "--sparse-weights");
  return makers.at(options.provider)(options);
}

Settings profile_settings(const std::string& provider, const std::vector<Profile>& profiles) {
  if (profiles.empty() || profiles.front().empty()) {
    return {};
  }
  if (provider == "tensorrt") {
    return provider_options(profiles);
  }
  refuse_if(profiles.size() > 1, provider, "several profiles");
  if (provider == "openvino") {
    const std::string ranges = openvino_ranges(profiles.front());
    return ranges.empty() ? Settings() : Settings{{"reshape_input", ranges}};
  }
  Settings settings;
  for (const auto& [key, value] : provider_options(profiles)) {
    settings["nv" + key.substr(key.find('_'))] = value;
  }
  return settings;
}

}  // namespace graftwork::engine
