#include <fmt/format.h>

#include <algorithm>

#include "commands/paths.h"
#include "commands/registry.h"
#include "commands/sequence.h"
#include "commands/spelling.h"
#include "internal/base/text.h"
#include "internal/commands/recipe.h"

namespace graftwork::commands {
namespace {

void require_fit(const std::vector<PlannedStep>& steps, InputKind kind, const ModelSource& input) {
  for (const PlannedStep& each : steps) {
    const bool is_checkpoint = kind == InputKind::Checkpoint;
    if (!(is_checkpoint ? each.traits().takes_checkpoints : each.traits().takes_models)) {
      throw Error(ErrorCode::Unsupported,
                  (is_checkpoint ? "is a checkpoint, and the step needs a model with a graph"
                                 : "is a model with a graph, and the step needs a checkpoint") +
                      each.label(),
                  input.path);
    }
    if (each.traits().compiles && &each != &steps.back()) {
      throw misuse("no step may follow one that compiles the model" + each.label());
    }
  }
}

/// Adds a step's own report to the pipeline's.
void add_step(const PlannedStep& step, Report own, bool verifies, Spelling spelling,
              Report& report) {
  if (verifies && !step.traits().keeps_results) {
    own.document["verified"] = nullptr;
    own.text.line("Not verified, since it changes the results");
  }
  Speller(step.options, spelling, Speller::Others::Keep).spell(own);
  Json& entry = report.document["steps"].emplace_back(Json{{"step", step.description->name}});
  entry.update(own.document);
  report.text.line(fmt::format("{}. {}", step.number, step.description->name));
  report.text.append(own.text, "  ");
  for (const std::string& warning : own.warnings) {
    report.warnings.push_back(warning + step.label());
  }
}

class PipelineCommand final : public Command {
 public:
  Options options() override {
    Options shared = sequence_.converting_options();
    std::ranges::find(shared, "verify", &Option::keyword)->help =
        "Verify each step that should keep the results, and write nothing unless all do";
    return concatenated(
        Options{
            option::steps("--step", "A command and its flags, without input or output", &entries_)
                .also_parameter("steps"),
            option::path("--recipe", "A YAML file that lists the steps instead", &recipe_,
                         PathRole::Read)},
        shared);
  }

  Outcome run(const Context& context, const Options& given) override {
    const std::vector<PlannedStep> steps = plan(context.spelling);
    Options all = given;
    for (const PlannedStep& each : steps) {
      all = concatenated(std::move(all), each.options);
    }
    try {
      require_separate_paths(all);
    } catch (const Error& error) {
      throw Speller(all, context.spelling).spell(error);
    }
    const InputKind kind =
        sequence_.kind_for(given, lower_case_extension(sequence_.output.path) == ".onnx");
    require_fit(steps, kind, sequence_.input.source);
    refuse_idle_options(steps, kind, given);

    SequenceResult result = sequence_.run(steps, kind, context);
    Report& report = result.loading;
    for (size_t index = 0; index < steps.size(); ++index) {
      add_step(steps[index], std::move(result.steps[index]), sequence_.runs.verifies,
               context.spelling, report);
    }
    report.append(result.saving);
    return {.report = std::move(report), .model = std::move(result.model)};
  }

 private:
  std::vector<PlannedStep> plan(Spelling spelling) {
    if (entries_.empty() == recipe_.empty()) {
      throw misuse("pipeline needs either the option `step` or the option `recipe`");
    }
    try {
      return plan_steps(recipe_.empty() ? entries_ : parse_recipe(read_text_file(recipe_)),
                        spelling, recipe_);
    } catch (const Error& error) {
      throw error.located(recipe_);
    }
  }

  void refuse_idle_options(const std::vector<PlannedStep>& steps, InputKind kind,
                           const Options& given) const {
    const auto keeps_results = [](const PlannedStep& each) { return each.traits().keeps_results; };
    const bool converts = kind == InputKind::TensorFlow || kind == InputKind::Keras;
    if (sequence_.runs.verifies && !converts && std::ranges::none_of(steps, keeps_results)) {
      throw misuse(
          "the option `verify` has nothing to check, since every step changes the results");
    }
    if (kind == InputKind::Checkpoint) {
      const auto calibrates = [](const PlannedStep& each) {
        return std::ranges::any_of(each.options, [](const Option& own) {
          return own.is_given && own.keyword() == "calibration";
        });
      };
      Sequence::refuse_options_for_graphs(given, std::ranges::any_of(steps, calibrates));
    }
  }

  Sequence sequence_;
  Setting::List entries_;
  std::string recipe_;
};

}  // namespace

void register_pipeline(Registry& registry) {
  registry.add<PipelineCommand>(
      {.name = "pipeline",
       .summary = "Apply several commands in turn, and write the weights once",
       .example = "graftwork pipeline model.onnx -o small.onnx --step fold --step 'cast --to fp16' "
                  "--step prune",
       .python_note = "`graftwork.steps` makes the steps.",
       .makes_model = true});
}

}  // namespace graftwork::commands
