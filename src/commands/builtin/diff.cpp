#include <fmt/format.h>

#include <array>
#include <map>

#include "commands/entries.h"
#include "commands/input.h"
#include "commands/registry.h"
#include "graftwork/inspect/diff.h"

namespace graftwork::commands {
namespace {

constexpr std::array<std::string_view, 3> kKindNames = {"added", "removed", "changed"};

class DiffCommand final : public Command {
 public:
  Options options() override {
    return concatenated(
        Options{option::model("MODEL", "The earlier model or checkpoint", &input_.source),
                option::model("OTHER", "The later one", &other_),
                option::flag("--exit-code", "Exit with 1 if they differ", &fails_on_change_)},
        input_.tensorflow_options());
  }

  Outcome run(const Context& context, const Options& /*given*/) override {
    const DiffReport result = find_changes(context.execution());
    Json changes = Json::array();
    std::map<std::pair<std::string, std::string_view>, std::vector<Text::Row>> groups;
    for (const Change& change : result.changes) {
      const std::string_view kind = kKindNames.at(static_cast<size_t>(change.kind));
      changes.push_back({{"kind", kind},
                         {"part", change.part},
                         {"name", change.name},
                         {"detail", change.detail}});
      if (change.values) {
        changes.back().update(to_json(*change.values));
      }
      if (change.relative_error) {
        changes.back()["relative_error"] = *change.relative_error;
      }
      groups[{change.part, kind}].push_back({change.name, change.detail});
    }
    Report report = input_.start_report();
    Text& text = report.text;
    for (const auto& [group, rows] : groups) {
      text.line(fmt::format("{}, {} {}:", group.first, rows.size(), group.second));
      text.table(rows, context.row_limit());
    }
    const std::string nodes =
        result.same_nodes == 0 ? "" : count_of(result.same_nodes, "node") + " and ";
    text.line(fmt::format("{}: {}{}", groups.empty() ? "No differences" : "Unchanged", nodes,
                          count_of(result.same_tensors, "tensor")));
    report.document.update({{"other", other_.to_json()},
                            {"identical", groups.empty()},
                            {"same_nodes", result.same_nodes},
                            {"same_tensors", result.same_tensors},
                            {"changes", std::move(changes)}});
    Outcome outcome = {std::move(report)};
    if (fails_on_change_ && !groups.empty()) {
      outcome.failure = fmt::format("{} and {} differ", input_.source.name(), other_.name());
    }
    return outcome;
  }

 private:
  DiffReport find_changes(const Execution& execution) const {
    const bool are_checkpoints = input_.is_checkpoint();
    if (are_checkpoints != (kind_of(other_) == InputKind::Checkpoint)) {
      throw Error(ErrorCode::Unsupported,
                  "a model cannot be compared with a checkpoint of safetensors");
    }
    if (are_checkpoints) {
      return diff_checkpoints(open_dense(input_.source.path), open_dense(other_.path), execution);
    }
    const Model before = input_.load_any_version();
    return diff_models(before, input_.load_other(other_, before), execution);
  }

  ModelInput input_;
  ModelSource other_;
  bool fails_on_change_ = false;
};

}  // namespace

void register_diff(Registry& registry) {
  registry.add<DiffCommand>({.name = "diff",
                             .summary = "List what changed between two models or two checkpoints",
                             .example = "graftwork diff model.onnx folded.onnx"});
}

}  // namespace graftwork::commands
