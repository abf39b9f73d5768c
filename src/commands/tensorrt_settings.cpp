#include "commands/tensorrt_settings.h"

#include <algorithm>

#include "commands/paths.h"
#include "internal/base/file.h"
#include "internal/base/text.h"

namespace graftwork::commands {

Option TensorRtSettings::provider_option() {
  return option::choice("--provider", "Which TensorRT (default: the one that is installed)",
                        &provider, {"tensorrt", "tensorrt-rtx"});
}

Options TensorRtSettings::runtime_options() {
  return {
      provider_option(),
      option::path("--python", "The Python for TensorRT, scripts and tokenizers (default: python3)",
                   &python_, PathRole::Searched)
          .shown_as("PROGRAM"),
      option::paths("--plugins", "Libraries of TensorRT plugins to load", &plugins_,
                    PathRole::Read)};
}

Options TensorRtSettings::options_for_tensorrt_alone() {
  Options options = runtime_options();
  std::erase_if(options, [](const Option& each) { return each.keyword() == "python"; });
  return options;
}

Options TensorRtSettings::profile_options() {
  return {option::number("--max-batch-size", "Build for batches from 1 to N", &max_batch_size_),
          option::shape_sets("--trt-min-shapes",
                             "A profile's smallest shapes (default: the model's own profiles)",
                             &min_shapes_),
          option::shape_sets("--trt-opt-shapes", "Its optimal shapes (default: the largest)",
                             &opt_shapes_),
          option::shape_sets("--trt-max-shapes", "Its largest shapes", &max_shapes_)};
}

Option TensorRtSettings::fp16_option() {
  return option::flag("--fp16", "Cast the graph to float16 first", &options_.fp16);
}

Option TensorRtSettings::compute_capability_option() {
  return option::names("--compute-capability,--compute-capabilities",
                       "The GPUs for TensorRT-RTX to build for, such as 8.9 or current",
                       &options_.compute_capabilities);
}

Options TensorRtSettings::builder_options() {
  const Options own = {
      fp16_option(),
      option::flag("--int8", "Require the graph to be quantized to int8, with Q/DQ nodes",
                   &options_.int8),
      option::flag("--fp8", "Require it to be quantized to float8", &options_.fp8),
      option::flag("--tf32", "Allow float32 products with the digits of float16", &options_.tf32),
      option::flag("--sparse-weights", "Allow kernels for 2:4 weights", &options_.sparse_weights),
      option::flag("--refittable", "Allow `engine refit` to give it other weights",
                   &options_.refittable),
      option::flag("--strip-weights,--strip-plan", "Leave the weights out, for `engine refit`",
                   &options_.strip_weights),
      compute_capability_option(),
      option::size("--workspace-size,--workspace",
                   "The builder's scratch memory (default: all of the GPU's)",
                   &options_.workspace_bytes),
      option::names("--pool-limit,--memory-pool-limit", "The same, as workspace:SIZE",
                    &pool_limits_),
      option::path("--timing-cache,--save-timing-cache",
                   "A file of kernel timings to use and to add to", &save_timing_cache_,
                   PathRole::Written),
      // It has no role, since it may be the file that is saved.
      option::path("--load-timing-cache", "One only to use", &load_timing_cache_, PathRole::None),
      option::flag("--strongly-typed", "Take the precision from the graph (always done)",
                   &is_strongly_typed_)};
  return concatenated(profile_options(), own);
}

RuntimeOptions TensorRtSettings::with_tensorrt(RuntimeOptions runtime,
                                               const Context& context) const {
  runtime.tensorrt = {.provider = provider,
                      .python = python_.empty() ? context.python : python_,
                      .plugins = {plugins_.begin(), plugins_.end()}};
  return runtime;
}

ProfileSpec TensorRtSettings::profile(size_t index) const {
  const auto shapes_in = [&](const std::vector<Shapes>& sets) {
    return fixed_shapes(index < sets.size() ? sets[index] : Shapes());
  };
  const std::map<std::string, Shape> smallest = shapes_in(min_shapes_);
  std::map<std::string, Shape> optimal = shapes_in(opt_shapes_);
  const std::map<std::string, Shape> largest = shapes_in(max_shapes_);
  optimal.insert(largest.begin(), largest.end());
  ProfileSpec spec;
  for (const auto& [name, shape] : optimal) {
    if (smallest.contains(name) && largest.contains(name)) {
      spec.shapes[name] = {smallest.at(name), shape, largest.at(name)};
    }
  }
  if (spec.shapes.size() != std::max(optimal.size(), smallest.size())) {
    throw misuse(
        "each input of a profile needs the option `trt_min_shapes` and the option "
        "`trt_max_shapes`");
  }
  return spec;
}

BuildOptions TensorRtSettings::building(const RuntimeOptions& runtime, const Context& context,
                                        const std::string& output) const {
  BuildOptions options = options_;
  options.provider = provider.empty() ? options.provider : provider;
  options.runtime = with_tensorrt(runtime, context);
  const size_t profiles = std::max({min_shapes_.size(), opt_shapes_.size(), max_shapes_.size()});
  for (size_t index = 0; index < profiles; ++index) {
    options.profiles.push_back(profile(index));
  }
  if (max_batch_size_) {
    options.max_batch_size = static_cast<int64_t>(*max_batch_size_);
  }
  for (const std::string& limit : pool_limits_) {
    constexpr std::string_view kPool = "workspace:";
    if (!lower_case(limit).starts_with(kPool) || options.workspace_bytes) {
      throw misuse("the option `pool_limit` takes one workspace:SIZE, and rules out another size");
    }
    options.workspace_bytes = parse_bytes(limit.substr(kPool.size()));
  }
  require_fitting_extension(save_timing_cache_, ".cache");
  options.load_timing_cache = load_timing_cache_;
  options.save_timing_cache = save_timing_cache_;
  options.scratch = output.empty() ? "" : folder_of(output);
  options.execution = context.execution();
  return options;
}

}  // namespace graftwork::commands
