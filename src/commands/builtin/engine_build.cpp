#include <fmt/format.h>

#include "commands/partition_settings.h"
#include "commands/registry.h"
#include "graftwork/engine/build.h"

namespace graftwork::commands {
namespace {

class EngineBuildStep final : public Step {
 public:
  Options options() override {
    const Options own = {
        option::choice("--provider", "Default: tensorrt", &options_.provider,
                       {"tensorrt", "tensorrt-rtx", "openvino"}),
        option::size("--workspace-size,--workspace", "The builder's scratch memory (default: 16M)",
                     &options_.workspace_bytes),
        option::number("--max-batch-size", "Build for batches from 1 to N", &max_batch_size_),
        option::shapes("--trt-min-shapes",
                       "A profile's smallest shapes (default: the model's own profiles)",
                       &min_shapes_),
        option::shapes("--trt-opt-shapes", "Its optimal shapes (default: the largest)",
                       &opt_shapes_),
        option::shapes("--trt-max-shapes", "Its largest shapes", &max_shapes_),
        option::flag("--fp16", "Cast the graph to float16 first", &options_.fp16),
        option::flag("--int8", "Require the graph to be quantized to int8, with Q/DQ nodes",
                     &options_.int8),
        option::flag("--fp8", "Require it to be quantized to float8", &options_.fp8),
        option::flag("--sparse-weights", "Allow kernels for 2:4 weights", &options_.sparse_weights),
        option::flag("--refittable", "Allow other weights later, which no provider can do yet",
                     &options_.refittable),
        option::path(
            "--cache",
            "Compile nothing, and print the options with which the first run builds into DIR",
            &cache_, PathRole::Written)
            .shown_as("DIR")};
    return concatenated(own, partition_.options());
  }

  void prepare(const StepContext& context) override {
    options_.runtime = context.runtime;
    if (!partition_.tables.empty()) {
      options_.table = partition_.load().table;
    }
    options_.minimum_segment_size = partition_.minimum_size;
    options_.profiles = profiles();
    if (max_batch_size_) {
      options_.max_batch_size = static_cast<int64_t>(*max_batch_size_);
    }
    options_.cache = cache_;
    options_.execution = context.execution();
  }

  Report apply(Model& model, const StepContext& context) override {
    result_ = build_engines(model, options_);
    Report report = {.document = {{"provider", options_.provider}}};
    auto& [document, text, warnings] = report;
    std::vector<Text::Row> rows;
    document["engines"] = Json::array();
    for (const auto& [node, bytes] : result_.engines) {
      document["engines"].push_back({{"node", node}, {"bytes", bytes}});
      rows.push_back({node, format_bytes(bytes)});
    }
    document["host_nodes"] = result_.host_nodes;
    document["provider_options"] = result_.provider_options;
    if (cache_.empty()) {
      text.line(fmt::format("Made {} with {}, and left {} to the host",
                            count_of(rows.size(), "engine"), options_.provider,
                            count_of(result_.host_nodes, "node")));
      text.table(rows, context.row_limit());
    } else {
      text.line(
          "Made no engine. The first run builds them, given these in the option "
          "`provider_options`:");
      for (const auto& [key, value] : result_.provider_options) {
        text.line(fmt::format("  {}={}", key, value));
      }
    }
    warnings = result_.warnings;
    return report;
  }

  VerifyReport verify(const Model& original, const Model& result,
                      const VerifyOptions& options) const override {
    return verify_engines(original, result, options_, result_, options);
  }

 private:
  std::vector<ProfileSpec> profiles() const {
    const std::map<std::string, Shape> smallest = fixed_shapes(min_shapes_);
    std::map<std::string, Shape> optimal = fixed_shapes(opt_shapes_);
    const std::map<std::string, Shape> largest = fixed_shapes(max_shapes_);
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
    return spec.shapes.empty() ? std::vector<ProfileSpec>() : std::vector{spec};
  }

  BuildOptions options_;
  PartitionSettings partition_;
  std::string cache_;
  std::optional<uint64_t> max_batch_size_;
  Shapes min_shapes_;
  Shapes opt_shapes_;
  Shapes max_shapes_;
  BuildReport result_;
};

}  // namespace

void register_engine_build(Registry& registry) {
  registry.add_step<EngineBuildStep>(
      {.name = "engine build",
       .summary = "Compile a model's segments to engines, through a provider of ONNX Runtime",
       .example = "graftwork engine build model.onnx -o compiled.onnx --fp16 --max-batch-size 8"},
      {.keeps_results = true, .compiles = true});
}

}  // namespace graftwork::commands
