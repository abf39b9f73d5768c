#include <fmt/format.h>
#include <fmt/ranges.h>

#include "cli/partition_flags.h"
#include "cli/running.h"
#include "graftwork/convert/convert.h"
#include "graftwork/engine/build.h"
#include "graftwork/engine/extract.h"
#include "graftwork/graph/copy.h"

namespace graftwork::cli {
namespace {

/// A TensorFlow model converted, and any other as it is.
Model as_onnx(Model model, Report& report) {
  if (model.dialect == Dialect::Onnx) {
    return model;
  }
  Conversion conversion = convert_tensorflow(model, {});
  report.text.line("Converted it to ONNX");
  report.warnings = std::move(conversion.warnings);
  return std::move(conversion.model);
}

std::vector<std::string> names_of(const std::vector<Value*>& values) {
  std::vector<std::string> names;
  for (const Value* const value : values) {
    names.push_back(value->name());
  }
  return names;
}

class PartitionCommand final : public ReadingCommand {
 public:
  using ReadingCommand::ReadingCommand;

  Description describe() const override {
    return {"partition", "Find the segments that TensorRT can take, and say why the rest stays out",
            "graftwork partition model.onnx --save-segments segments/"};
  }

  std::vector<Argument> arguments() override {
    return concatenated(
        ReadingCommand::arguments(), flags_.arguments(),
        std::vector<Argument>{
            {"--save-segments", "DIR",
             "Write each segment, and each part between them, as an ONNX model", &folder_},
            console().threads_argument()});
  }

  void run() override {
    const PartitionOptions options = flags_.options();
    Report report = {.document = {{"input", input()}, {"table", options.table.name}}};
    Model model = as_onnx(load(), report);
    const Partition result = partition(model, options);
    add_parts(result, options.table.name, report);
    add_left_out(result, report);
    if (!folder_.empty()) {
      save_parts(model, result, folder_, console().execution());
      report.document["output"] = {{"path", folder_}};
      report.text.line(
          fmt::format("Wrote {} to {}", count_of(result.parts.size(), "model"), folder_));
    }
    console().report(std::move(report.document), report.text, report.warnings);
  }

 private:
  bool reads_tensorflow() const override { return true; }

  void add_parts(const Partition& result, const std::string& table, Report& report) const {
    std::vector<Text::Row> rows;
    double share = 0;
    Json& parts = report.document["parts"] = Json::array();
    for (const Partition::Part& part : result.parts) {
      parts.push_back({{"name", part.name},
                       {"is_segment", part.is_segment},
                       {"nodes", part.size},
                       {"compute_share", part.compute_share},
                       {"inputs", names_of(part.inputs)},
                       {"outputs", names_of(part.outputs)}});
      if (part.is_segment) {
        rows.push_back({part.name, count_of(part.size, "node"),
                        fmt::format("{:.1f}%", 100 * part.compute_share)});
        share += part.compute_share;
      }
    }
    report.document["segments"] = rows.size();
    report.document["compute_share"] = share;
    report.text.line(fmt::format("{} takes {}, with {:.1f}% of the compute", table,
                                 count_of(rows.size(), "segment"), 100 * share));
    report.text.table(rows, console().row_limit());
  }

  void add_left_out(const Partition& result, Report& report) const {
    std::vector<Text::Row> rows;
    Json& entries = report.document["left_out"] = Json::array();
    for (const auto& [node, reason] : result.left_out) {
      rows.push_back({graftwork::describe(*node), format_operator(node->op), reason});
      entries.push_back({{"node", rows.back()[0]}, {"op", rows.back()[1]}, {"reason", reason}});
    }
    report.text.section(fmt::format("Left out {}:", count_of(rows.size(), "node")), rows,
                        console().row_limit());
  }

  PartitionFlags flags_;
  std::string folder_;
};

class BuildCommand final : public VerifiedCommand {
 public:
  using VerifiedCommand::VerifiedCommand;

  Description describe() const override {
    return {"engine build",
            "Compile a model's segments to engines, through a provider of ONNX Runtime",
            "graftwork engine build model.onnx -o compiled.onnx --fp16 --max-batch-size 8"};
  }

  std::vector<Argument> arguments() override {
    std::vector<Argument> shared = VerifiedCommand::arguments();
    std::erase_if(shared, [](const Argument& each) {
      return each.names.starts_with("--providers") || each.names == "--no-load-check";
    });
    const std::vector<Argument> own = {
        {.names = "--provider",
         .help = "Default: tensorrt",
         .target = &options_.provider,
         .choices = {"tensorrt", "tensorrt-rtx", "openvino"}},
        {"--workspace-size,--workspace", "SIZE", "The builder's scratch memory (default: 16M)",
         &workspace_},
        {"--max-batch-size", "N", "Build for batches from 1 to N", &max_batch_size_},
        {"--trt-min-shapes", "NAME:[SIZE,...]",
         "A profile's smallest shapes (default: the model's own profiles)", &min_shapes_},
        {"--trt-opt-shapes", "NAME:[SIZE,...]", "Its optimal shapes (default: the largest)",
         &opt_shapes_},
        {"--trt-max-shapes", "NAME:[SIZE,...]", "Its largest shapes", &max_shapes_},
        {"--fp16", "", "Cast the graph to float16 first", &options_.fp16},
        {"--int8", "", "Require the graph to be quantized to int8, with Q/DQ nodes",
         &options_.int8},
        {"--fp8", "", "Require it to be quantized to float8", &options_.fp8},
        {"--sparse-weights", "", "Allow kernels for 2:4 weights", &options_.sparse_weights},
        {"--refittable", "", "Allow other weights later, which no provider can do yet",
         &options_.refittable},
        {"--cache", "DIR",
         "Compile nothing, and print the options with which the first run builds into DIR",
         &cache_}};
    return concatenated(shared, own, partition_.arguments());
  }

  void run() override {
    require_onnx_output();
    Report report = {.document = {{"input", input()}, {"provider", options_.provider}}};
    Model model = as_onnx(load(), report);
    const Model original = copy_model(model);
    change(model, report);
    const auto verifier = [&](const Model& written, const VerifyOptions& verifying) {
      return verify_engines(original, written, options_, result_, verifying);
    };
    save(model, verify_flags().make_check(verifier, console(), report), report);
  }

 private:
  bool reads_tensorflow() const override { return true; }

  std::vector<ProfileSpec> profiles() const {
    const std::map<std::string, Shape> smallest = parse_fixed_shapes(min_shapes_);
    std::map<std::string, Shape> optimal = parse_fixed_shapes(opt_shapes_);
    const std::map<std::string, Shape> largest = parse_fixed_shapes(max_shapes_);
    optimal.insert(largest.begin(), largest.end());
    ProfileSpec spec;
    for (const auto& [name, shape] : optimal) {
      if (smallest.contains(name) && largest.contains(name)) {
        spec.shapes[name] = {smallest.at(name), shape, largest.at(name)};
      }
    }
    if (spec.shapes.size() != std::max(optimal.size(), smallest.size())) {
      throw Error(ErrorCode::InvalidArgument,
                  "each input of a profile needs --trt-min-shapes and --trt-max-shapes");
    }
    return spec.shapes.empty() ? std::vector<ProfileSpec>() : std::vector{spec};
  }

  void change(Model& model, Report& report) override {
    options_.runtime = verify_flags().run.runtime(console());
    options_.table = partition_.table();
    options_.minimum_segment_size = partition_.minimum_size();
    options_.workspace_bytes =
        workspace_.empty() ? std::nullopt : std::optional(parse_bytes(workspace_));
    options_.profiles = profiles();
    if (max_batch_size_ != kNotGiven) {
      options_.max_batch_size = static_cast<int64_t>(max_batch_size_);
    }
    options_.cache = cache_;
    options_.execution = console().execution();
    result_ = build_engines(model, options_);
    add_to_report(result_, report);
  }

  void add_to_report(const BuildReport& result, Report& report) const {
    auto& [document, text, warnings] = report;
    std::vector<Text::Row> rows;
    document["engines"] = Json::array();
    for (const auto& [node, bytes] : result.engines) {
      document["engines"].push_back({{"node", node}, {"bytes", bytes}});
      rows.push_back({node, format_bytes(bytes)});
    }
    document["host_nodes"] = result.host_nodes;
    document["provider_options"] = result.provider_options;
    if (cache_.empty()) {
      text.line(fmt::format("Made {} with {}, and left {} to the host",
                            count_of(rows.size(), "engine"), options_.provider,
                            count_of(result.host_nodes, "node")));
      text.table(rows, console().row_limit());
    } else {
      text.line("Made no engine. The first run builds them, given these --provider-options:");
      for (const auto& [key, value] : result.provider_options) {
        text.line(fmt::format("  {}={}", key, value));
      }
    }
    warnings = concatenated(std::move(warnings), result.warnings);
  }

  BuildOptions options_;
  PartitionFlags partition_;
  std::string workspace_;
  std::string cache_;
  uint64_t max_batch_size_ = kNotGiven;
  Words min_shapes_;
  Words opt_shapes_;
  Words max_shapes_;
  BuildReport result_;
};

class ExtractEnginesCommand final : public ReadingCommand {
 public:
  using ReadingCommand::ReadingCommand;

  Description describe() const override {
    return {"engine extract", "Write the engines of EPContext and TRTEngineOp nodes to files",
            "graftwork engine extract compiled.onnx -o engines/"};
  }

  std::vector<Argument> arguments() override {
    return concatenated(ReadingCommand::arguments(),
                        {{"-o,--output", "DIR", "Where to write segment-0, segment-1 and so on",
                          &folder_, /*required=*/true},
                         console().threads_argument()});
  }

  void run() override {
    if (folder_.empty()) {
      throw Error(ErrorCode::InvalidArgument, "needs an output");
    }
    const ExtractedEngines result = extract_engines(load(), folder_, console().execution());
    Report report = {.document = {{"input", input()}, {"output", {{"path", folder_}}}}};
    std::vector<Text::Row> rows;
    for (const auto& [name, bytes, node, source] : result.files) {
      report.document["engines"].push_back(
          {{"name", name}, {"bytes", bytes}, {"node", node}, {"source", source}});
      rows.push_back({name, format_bytes(bytes), source, node});
    }
    report.text.section(fmt::format("Wrote {} to {}:", count_of(rows.size(), "engine"), folder_),
                        rows, console().row_limit());
    console().report(std::move(report.document), report.text, result.warnings);
  }

 private:
  bool reads_tensorflow() const override { return true; }

  std::string folder_;
};

}  // namespace

std::unique_ptr<Command> make_partition_command(Console& console) {
  return std::make_unique<PartitionCommand>(console);
}

std::unique_ptr<Command> make_engine_build_command(Console& console) {
  return std::make_unique<BuildCommand>(console);
}

std::unique_ptr<Command> make_engine_extract_command(Console& console) {
  return std::make_unique<ExtractEnginesCommand>(console);
}

}  // namespace graftwork::cli
