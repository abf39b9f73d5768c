#include "engine/providers.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace graftwork::engine {
namespace {

void refuse_if(bool is_asked, const std::string& provider, const std::string& what) {
  if (is_asked) {
    throw Error(ErrorCode::Unsupported,
                fmt::format("the {} provider cannot honour {}", provider, what));
  }
}

/// What the options ask for, and what holds unless a provider option says otherwise.
struct Choices {
  Settings asked;
  Settings usual;

  void set(const char* key, std::optional<uint64_t> given, uint64_t otherwise) {
    (given ? asked : usual)[key] = std::to_string(given.value_or(otherwise));
  }
};

/// No flag for precision is set: each would make the network weakly typed, and the graph has its
/// types.
Choices for_tensorrt(const BuildOptions& options) {
  Choices choices;
  if (options.workspace_bytes) {
    choices.asked["trt_max_workspace_size"] = std::to_string(*options.workspace_bytes);
  }
  if (options.sparse_weights) {
    choices.asked["trt_sparsity_enable"] = "1";
  }
  if (options.cache.empty()) {
    choices.usual["trt_min_subgraph_size"] = "1";
    return choices;
  }
  choices.set("trt_min_subgraph_size", options.minimum_segment_size,
              PartitionOptions().minimum_segment_size);
  choices.asked["trt_engine_cache_enable"] = "1";
  choices.asked["trt_engine_cache_path"] = options.cache;
  return choices;
}

Choices for_tensorrt_rtx(const BuildOptions& options) {
  refuse_if(!options.cache.empty(), options.provider,
            "the option `cache`: it caches kernels, and not engines");
  Choices choices;
  if (options.workspace_bytes) {
    choices.asked["nv_max_workspace_size"] = std::to_string(*options.workspace_bytes);
  }
  return choices;
}

Choices for_openvino(const BuildOptions& options) {
  refuse_if(options.workspace_bytes.has_value(), options.provider, "the option `workspace_size`");
  refuse_if(options.fp8, options.provider, "the option `fp8`");
  for (const ProfileSpec& spec : options.profiles) {
    for (const auto& [input, range] : spec.shapes) {
      refuse_if(range.opt != range.max, options.provider, "the option `trt_opt_shapes`");
    }
  }
  Choices choices = {.usual = {{"device_type", "CPU"}}};
  if (!options.cache.empty()) {
    refuse_if(options.minimum_segment_size.has_value(), options.provider,
              "the option `minimum_segment_size` with the option `cache`");
    choices.asked["cache_dir"] = options.cache;
  }
  return choices;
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
      refuse_if(input.find_first_of("[]") != std::string::npos, "openvino",
                fmt::format("a range for '{}', which has brackets in its name", input));
      inputs.push_back(fmt::format("{}[{}]", input, fmt::join(axes, ",")));
    }
  }
  return fmt::format("{}", fmt::join(inputs, ","));
}

}  // namespace

Settings general_settings(const BuildOptions& options) {
  const std::map<std::string, Choices (*)(const BuildOptions&)> makers = {
      {"tensorrt", for_tensorrt}, {"tensorrt-rtx", for_tensorrt_rtx}, {"openvino", for_openvino}};
  if (!makers.contains(options.provider)) {
    throw Error(ErrorCode::InvalidArgument, "the provider is tensorrt, tensorrt-rtx or openvino");
  }
  const RuntimeOptions& runtime = options.runtime;
  for (const auto& [is_asked, name] :
       {std::pair(options.refittable, "refittable"),
        {options.strip_weights, "strip_weights"},
        {options.tf32, "tf32"},
        {!options.compute_capabilities.empty(), "compute_capability"},
        {!runtime.tensorrt.plugins.empty(), "plugins"},
        {!options.load_timing_cache.empty(), "load_timing_cache"},
        {!options.save_timing_cache.empty(), "timing_cache"}}) {
    refuse_if(is_asked, options.provider,
              fmt::format("the option `{}`; an output that ends in .engine can", name));
  }
  refuse_if(options.sparse_weights && options.provider != "tensorrt", options.provider,
            "the option `sparse_weights`");
  refuse_if(options.table && !options.cache.empty(), options.provider,
            "the option `operators` with the option `cache`");
  Choices choices = makers.at(options.provider)(options);
  Settings settings = options.runtime.provider_options;
  add_settings(settings, choices.asked);
  settings.merge(choices.usual);
  return settings;
}

void add_settings(Settings& settings, const Settings& more) {
  for (const auto& [key, value] : more) {
    if (settings.emplace(key, value).first->second != value) {
      throw Error(
          ErrorCode::InvalidArgument,
          fmt::format("the option `provider_options` sets {}, which another option or the model's "
                      "profile sets to {}",
                      key, value));
    }
  }
}

void require_plain_names(const std::string& provider, const std::vector<Profile>& profiles) {
  for (const InputRange& entry : profiles.empty() ? Profile() : profiles.front()) {
    refuse_if(provider != "openvino" && entry.input.find(':') != std::string::npos, provider,
              fmt::format("a range for '{}', since it ends a name at its first colon; an output "
                          "that ends in .engine can",
                          entry.input));
  }
}

Settings profile_settings(const std::string& provider, const std::vector<Profile>& profiles) {
  if (profiles.empty() || profiles.front().empty()) {
    return {};
  }
  require_plain_names(provider, profiles);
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
