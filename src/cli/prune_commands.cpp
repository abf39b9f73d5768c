#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "cli/model_io.h"
#include "graftwork/weights/checkpoint.h"

namespace graftwork::cli {
namespace {

constexpr std::string_view kAccuracyWarning =
    "Magnitude pruning costs accuracy: fine-tune or evaluate the model before you deploy it.";

template <typename T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

class PruneCommand final : public WritingCommand {
 public:
  using WritingCommand::WritingCommand;

  Description describe() const override {
    return {"prune",
            "Make weights 2:4 sparse by magnitude",
            "graftwork prune model.onnx -o pruned.onnx --exclude '*classifier*'",
            {"surgeon", "prune"}};
  }

  std::vector<Argument> arguments() override {
    return concatenated(WritingCommand::arguments(),
                        {{"--include", "PATTERN",
                          "Prune only these weights: names, globs or re:REGEX", &options_.include},
                         {"--exclude", "PATTERN", "Leave these weights alone", &options_.exclude}});
  }

  void run() override {
    if (!input_is_checkpoint()) {
      WritingCommand::run();
      return;
    }
    run_on_checkpoint([this](const DenseView& input, Report& output) {
      PrunePlan planned = plan_prune(input, options_);
      add_to_output(planned.report, output);
      return std::move(planned.plan);
    });
  }

 private:
  void change(Model& model, Report& output) override {
    add_to_output(prune(model, options_), output);
  }

  void add_to_output(const PruneReport& report, Report& output) const {
    auto& [document, text, warnings] = output;
    document["pruned"] = Json::array();
    std::vector<Text::Row> rows;
    for (const PruneReport::Pruned& pruned : report.pruned) {
      document["pruned"].emplace_back(to_json(pruned.tensor))["axis"] = or_null(pruned.axis);
      const std::string axis = pruned.axis ? fmt::format("axis {}", *pruned.axis) : "reshaped";
      rows.push_back(concatenated(to_row(pruned.tensor), {axis}));
    }
    text.line(fmt::format("Pruned {} to 2:4", count_weights(report.pruned)));
    if (console().is_verbose()) {
      text.table(rows);
    }

    document["skipped"] = Json::array();
    rows.clear();
    for (const PruneReport::Skipped& skipped : report.skipped) {
      Json& entry = document["skipped"].emplace_back(to_json(skipped.tensor));
      entry["obstacle"] =
          skipped.obstacle == Obstacle::None ? "excluded" : name_of(skipped.obstacle);
      entry["reason"] = skipped.reason;
      rows.push_back(concatenated(to_row(skipped.tensor), {skipped.reason}));
    }
    if (!rows.empty()) {
      text.line(fmt::format("Left {} alone:", count_weights(report.skipped)));
      text.table(rows, console().row_limit());
    }
    if (!report.pruned.empty()) {
      document["note"] = kAccuracyWarning;
      text.line(kAccuracyWarning);
    }
    warnings = report.warnings;
  }

  PruneOptions options_;
};

class SparsityCommand final : public ReadingCommand {
 public:
  using ReadingCommand::ReadingCommand;

  Description describe() const override {
    return {"sparsity",
            "Show each weight's share of zeros and whether it is 2:4",
            "graftwork sparsity pruned.onnx",
            {"inspect", "sparsity"}};
  }

  std::vector<Argument> arguments() override {
    return concatenated(ReadingCommand::arguments(), {console().threads_argument()});
  }

  void run() override {
    const SparsityOptions options = {.execution = console().execution()};
    const SparsityReport report = input_is_checkpoint()
                                      ? measure_sparsity(open_dense(input()), options)
                                      : measure_sparsity(load(), options);
    Json document = {{"input", input()}, {"weights", Json::array()}};
    std::vector<Text::Row> rows = {{"weight", "type", "zeros", "2:4"}};
    uint64_t sparse = 0;
    uint64_t prunable = 0;
    for (const SparsityReport::Weight& weight : report.weights) {
      const bool blocked = weight.obstacle != Obstacle::None;
      Json& entry = document["weights"].emplace_back(to_json(weight.tensor));
      entry["axis"] = or_null(weight.axis);
      entry["zero_share"] = or_null(weight.zero_share);
      entry["is_2_4"] = weight.is_two_four;
      entry["obstacle"] = blocked ? Json(name_of(weight.obstacle)) : Json();
      entry["reason"] = blocked ? Json(weight.reason) : Json();

      const std::string zeros =
          weight.zero_share ? fmt::format("{:5.1f}%", 100 * *weight.zero_share) : "     -";
      const std::string verdict = weight.is_two_four ? "yes" : "no";
      rows.push_back(concatenated(to_row(weight.tensor),
                                  {zeros, blocked ? verdict + ": " + weight.reason : verdict}));
      sparse += weight.is_two_four ? 1 : 0;
      prunable += !weight.is_two_four && !blocked ? 1 : 0;
    }
    Text text;
    text.table(rows);
    text.line(fmt::format("Of {}: {} valid 2:4, {} more that prune would make so",
                          count_weights(report.weights), sparse, prunable));
    console().report(std::move(document), text, {});
  }
};

}  // namespace

std::unique_ptr<Command> make_prune_command(Console& console) {
  return std::make_unique<PruneCommand>(console);
}

std::unique_ptr<Command> make_sparsity_command(Console& console) {
  return std::make_unique<SparsityCommand>(console);
}

}  // namespace graftwork::cli
