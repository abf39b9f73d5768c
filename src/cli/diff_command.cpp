#include <fmt/format.h>

#include <array>
#include <map>

#include "cli/model_io.h"
#include "graftwork/inspect/diff.h"

namespace graftwork::cli {
namespace {

constexpr std::array<std::string_view, 3> kKindNames = {"added", "removed", "changed"};

class DiffCommand final : public Command {
 public:
  explicit DiffCommand(Console& console) : source_(console), console_(&console) {}

  Description describe() const override {
    return {"diff", "List what changed between two models or two checkpoints",
            "graftwork diff model.onnx folded.onnx"};
  }

  std::vector<Argument> arguments() override {
    return concatenated(
        std::vector<Argument>{
            {"MODEL", "", "The earlier model or checkpoint", &first_, /*required=*/true},
            {"OTHER", "", "The later one", &second_, /*required=*/true},
            {"--exit-code", "", "Exit with 1 if they differ", &exit_code_},
            console_->threads_argument()},
        source_.arguments());
  }

  void run() override {
    const DiffReport result = find_changes();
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
      groups[{change.part, kind}].push_back({change.name, change.detail});
    }
    Text text;
    for (const auto& [group, rows] : groups) {
      text.line(fmt::format("{}, {} {}:", group.first, rows.size(), group.second));
      text.table(rows, console_->row_limit());
    }
    const std::string nodes =
        result.same_nodes == 0 ? "" : count_of(result.same_nodes, "node") + " and ";
    text.line(fmt::format("{}: {}{}", groups.empty() ? "No differences" : "Unchanged", nodes,
                          count_of(result.same_tensors, "tensor")));
    console_->report({{"input", first_},
                      {"other", second_},
                      {"identical", groups.empty()},
                      {"same_nodes", result.same_nodes},
                      {"same_tensors", result.same_tensors},
                      {"changes", std::move(changes)}},
                     text, {});
    if (exit_code_ && !groups.empty()) {
      console_->fail(fmt::format("{} and {} differ", first_, second_));
    }
  }

 private:
  DiffReport find_changes() const {
    const bool are_checkpoints = source_.names_safetensors(first_);
    if (are_checkpoints != source_.names_safetensors(second_)) {
      throw Error(ErrorCode::Unsupported,
                  "a model cannot be compared with a checkpoint of safetensors");
    }
    if (are_checkpoints) {
      source_.require_none();
      return diff_checkpoints(open_dense(first_), open_dense(second_), console_->execution());
    }
    const Model before = source_.load(first_);
    return diff_models(before, source_.load_other(second_, before), console_->execution());
  }

  SourceFlags source_;
  Console* console_;
  std::string first_;
  std::string second_;
  bool exit_code_ = false;
};

}  // namespace

std::unique_ptr<Command> make_diff_command(Console& console) {
  return std::make_unique<DiffCommand>(console);
}

}  // namespace graftwork::cli
