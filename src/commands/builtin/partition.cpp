#include <fmt/format.h>

#include "commands/entries.h"
#include "commands/input.h"
#include "commands/partition_settings.h"
#include "commands/registry.h"

namespace graftwork::commands {
namespace {

std::vector<std::string> names_of(const std::vector<Value*>& values) {
  std::vector<std::string> names;
  for (const Value* const value : values) {
    names.push_back(value->name());
  }
  return names;
}

std::string as_percentage(double share) { return fmt::format("{:.1f}%", 100 * share); }

void add_parts(const Partition& result, const std::string& table, const Context& context,
               Report& report) {
  std::vector<Text::Row> rows;
  std::optional<double> share = 0;
  Json& parts = report.document["parts"] = Json::array();
  for (const Partition::Part& part : result.parts) {
    parts.push_back({{"name", part.name},
                     {"is_segment", part.is_segment},
                     {"nodes", part.size},
                     {"compute_share", or_null(part.compute_share)},
                     {"inputs", names_of(part.inputs)},
                     {"outputs", names_of(part.outputs)}});
    if (part.is_segment) {
      rows.push_back({part.name, count_of(part.size, "node"),
                      part.compute_share ? as_percentage(*part.compute_share) : ""});
      share =
          share && part.compute_share ? std::optional(*share + *part.compute_share) : std::nullopt;
    }
  }
  report.document["segments"] = rows.size();
  report.document["compute_share"] = or_null(share);
  const std::string taken = fmt::format("{} takes {}", table, count_of(rows.size(), "segment"));
  report.text.line(
      share ? fmt::format("{}, with {} of the compute", taken, as_percentage(*share))
            : fmt::format(
                  "{}. Their share of the compute is unknown, as that of {} cannot be counted",
                  taken, describe(*result.uncounted)));
  report.text.table(rows, context.row_limit());
}

void add_left_out(const Partition& result, const Context& context, Report& report) {
  std::vector<Text::Row> rows;
  Json& entries = report.document["left_out"] = Json::array();
  for (const auto& [node, reason] : result.left_out) {
    rows.push_back({describe(*node), format_operator(node->op), reason});
    entries.push_back({{"node", rows.back()[0]}, {"op", rows.back()[1]}, {"reason", reason}});
  }
  report.text.section(fmt::format("Left out {}:", count_of(rows.size(), "node")), rows,
                      context.row_limit());
}

class PartitionCommand final : public Command {
 public:
  Options options() override {
    return concatenated(
        input_.options(), {settings_.provider_option()}, settings_.options(),
        Options{option::path("--save-segments",
                             "Write each segment, and each part between them, as an ONNX model",
                             &folder_, PathRole::Written)
                    .shown_as("DIR")});
  }

  Outcome run(const Context& context, const Options& /*given*/) override {
    const PartitionOptions options = settings_.load();
    Report report = input_.start_report();
    report.document["table"] = options.table.name;
    Model model = input_.load_as_onnx(report);
    const Partition result = partition(model, options);
    add_parts(result, options.table.name, context, report);
    add_left_out(result, context, report);
    report.warn(result.warnings);
    if (!folder_.empty()) {
      save_parts(model, result, folder_, context.execution());
      report.document["output"] = {{"path", folder_}};
      report.text.line(
          fmt::format("Wrote {} to {}", count_of(result.parts.size(), "model"), folder_));
    }
    return {std::move(report)};
  }

 private:
  ModelInput input_;
  PartitionSettings settings_;
  std::string folder_;
};

}  // namespace

void register_partition(Registry& registry) {
  registry.add<PartitionCommand>(
      {.name = "partition",
       .summary = "Find the segments that TensorRT can take, and say why the rest stays out",
       .example = "graftwork partition model.onnx --save-segments segments/"});
}

}  // namespace graftwork::commands
