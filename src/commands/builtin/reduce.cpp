#include "graftwork/debug/reduce.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <ranges>

#include "commands/entries.h"
#include "commands/input.h"
#include "commands/output.h"
#include "commands/paths.h"
#include "commands/registry.h"
#include "commands/run_settings.h"
#include "commands/target_report.h"
#include "commands/tensorrt_settings.h"
#include "internal/formats/detect.h"
#include "internal/graph/guards.h"

namespace graftwork::commands {
namespace {

constexpr size_t kLinesOfCheckShown = 10;

/// The options for a program that judges each part.
class CommandCheckSettings {
 public:
  bool hides_output = false;

  Option command_option() {
    return option::command("--check,--check-inference",
                           "Fail if this program does on polygraphy_debug.onnx; it comes last",
                           &check_.command);
  }

  Options options() {
    return {
        option::real("--check-timeout", "Stop it after this time (default: 600)", &timeout_)
            .shown_as("SECONDS"),
        option::names("--fail-code,--fail-returncode", "Only these statuses are the failure",
                      &fail_codes_)
            .shown_as("N"),
        option::names("--ignore-fail-code,--ignore-fail-returncode", "These statuses are not",
                      &ignored_codes_)
            .shown_as("N"),
        option::names("--fail-regex", "The failure is that it prints a match",
                      &check_.fail_patterns)
            .shown_as("REGEX"),
        option::flag("--show-output", "Show all that it prints", &check_.shows_output),
        option::flag("--hide-fail-output", "Do not show what it prints for the result",
                     &hides_output),
        option::path("--iter-artifact,--intermediate-artifact",
                     "Where it finds each part (default: polygraphy_debug.onnx)", &part_path_,
                     PathRole::Written),
        option::flag("--no-remove-intermediate", "Leave the last part there", &check_.keeps_part),
        option::path("--iter-info,--iteration-info", "Write each trial's number here, as JSON",
                     &info_path_, PathRole::Written),
        option::paths("--artifacts", "Files to move to good/ or bad/ after each trial", &artifacts_,
                      PathRole::None),
        option::path("--art-dir,--artifacts-dir", "Where those are (default: polygraphy_artifacts)",
                     &artifacts_folder_, PathRole::None)
            .shown_as("DIR")};
  }

  bool is_given() const { return !check_.command.empty(); }

  CommandCheck for_library() const {
    CommandCheck check = check_;
    check.timeout_seconds = timeout_.value_or(check.timeout_seconds);
    if (check.timeout_seconds == 0) {
      throw misuse("the option `check_timeout` takes a number over 0");
    }
    check.fail_codes = to_codes(fail_codes_);
    check.ignored_codes = to_codes(ignored_codes_);
    check.part_path = part_path_;
    check.trial_info_path = info_path_;
    check.artifacts = {artifacts_.begin(), artifacts_.end()};
    check.artifacts_folder = artifacts_folder_;
    require_fitting_extension(part_path_, ".onnx");
    return check;
  }

 private:
  static std::vector<int> to_codes(const Names& words) {
    std::vector<int> codes;
    for (const std::string& word : words) {
      const std::optional<int> code = to_number<int>(word);
      if (!code) {
        throw misuse(fmt::format("an exit status is a whole number, not '{}'", word));
      }
      codes.push_back(*code);
    }
    return codes;
  }

  CommandCheck check_;
  std::optional<double> timeout_;
  Names fail_codes_;
  Names ignored_codes_;
  std::string part_path_ = check_.part_path;
  std::string info_path_;
  Names artifacts_;
  std::string artifacts_folder_ = check_.artifacts_folder;
};

void report_check_output(const std::string& output, Text& text) {
  std::vector<std::string> lines;
  for (const auto line : std::views::split(output, '\n')) {
    if (!line.empty()) {
      lines.emplace_back(line.begin(), line.end());
    }
  }
  for (const std::string& line :
       std::span(lines).last(std::min(lines.size(), kLinesOfCheckShown))) {
    text.line("  " + line);
  }
}

void report_reduction(const ReducedModel& result, size_t row_limit, Report& report) {
  auto& [document, text, warnings] = report;
  text.line(fmt::format("Reduced {} to {} in {}", count_of(result.nodes_before, "node"),
                        result.nodes_after, count_of(result.trials, "trial")));
  document.update({{"nodes_before", result.nodes_before},
                   {"nodes_after", result.nodes_after},
                   {"trials", result.trials},
                   {"verdict", result.failure},
                   {"nodes", Json::array()}});
  std::vector<Text::Row> rows;
  for (const Node& node : result.model.graph->nodes()) {
    document["nodes"].push_back({{"name", node.name()}, {"op", format_operator(node.op)}});
    rows.push_back({format_operator(node.op), describe(node)});
  }
  text.table(rows, row_limit);
  report_interface(result.model, row_limit, report);
  text.line("It fails: " + result.failure);
  report.warn(result.warnings);
}

class ReduceCommand final : public Command {
 public:
  Options options() override {
    Option reference = option::model(
        "--reference", "Fail if a tensor differs from this model's of the same name", &reference_);
    reference.is_required = false;
    const Options own = {
        command_.command_option(),
        target_option("Fail if this runtime refuses a node", &target_),
        option::flag("--nan", "Fail if an output holds NaN", &seeks_nan_),
        option::flag("--validate", "Fail if one holds NaN or infinity", &validates_),
        std::move(reference).shown_as("MODEL"),
        option::path("--save-inputs",
                     "Where the tensors at the cut go (default: OUTPUT.inputs.json)", &inputs_path_,
                     PathRole::Written),
        option::path("--min-good,--minimal-good", "Also save a part of about that size that passes",
                     &passing_path_, PathRole::Written),
        option::choice("--mode", "Halve the model, or take one node at a time (default: bisect)",
                       &mode_, {"bisect", "linear"}),
        option::flag("--no-reduce-inputs", "Keep to the model's own inputs", &keeps_inputs_),
        option::flag("--no-reduce-outputs", "Keep to the model's own outputs", &keeps_outputs_),
        input_.float16_option()};
    return concatenated(input_.options(), output_.options(), own, command_.options(),
                        runs_.runtime_options(), runs_.input_options(), tensorrt_.runtime_options(),
                        Options{tensorrt_.compute_capability_option()});
  }

  Outcome run(const Context& context, const Options& given) override {
    check_options(given);
    ReduceOptions options = {.runtime = runs_.runtime(context),
                             .bisects = mode_ == "bisect",
                             .reduces_inputs = !keeps_inputs_,
                             .reduces_outputs = !keeps_outputs_,
                             .execution = context.execution()};
    Report report = input_.start_report();
    Model model = input_.load();
    input_.cast_if_asked(model, context, report);
    Model reference;
    if (command_.is_given()) {
      options.check = command_.for_library();
    } else if (!target_.empty()) {
      options.check =
          TargetCheckOptions{to_target(target_), tensorrt_.building(options.runtime, context),
                             target_ == "onnxruntime" || tensorrt_.names_a_runtime()};
    } else if (has_reference()) {
      ModelInput other(ModelInput::Formats::Onnx);
      other.source = reference_;
      reference = other.load();
      options.check = ReferenceCheck{&reference, runs_.tolerances()};
    } else {
      options.check = NanCheck{validates_};
    }
    protect(model.origin, {inputs_path_, passing_path_});
    protect(reference.origin, {inputs_path_, passing_path_, output_.path});
    options.inputs = runs_.inputs(context);
    return save(reduce(model, options), context, std::move(report));
  }

 private:
  bool has_reference() const { return reference_.model || !reference_.path.empty(); }

  static void protect(const Origin& origin, const Names& written) {
    for (const std::string& path : written) {
      if (!path.empty()) {
        require_not_an_input(path, origin);
      }
    }
  }

  void check_options(const Options& given) {
    const std::array checks = {command_.is_given(), !target_.empty(), seeks_nan_, validates_,
                               has_reference()};
    if (std::ranges::count(checks, true) != 1) {
      throw misuse(
          "reduce needs one check: the option `check`, the option `target`, the option `nan`, the "
          "option `validate` or the option `reference`");
    }
    if (!command_.is_given()) {
      refuse_given(given, command_.options(), "needs the option `check`");
    }
    if (!has_reference()) {
      refuse_given(given, runs_.tolerance_options(), "needs the option `reference`");
    }
    if (target_ != "tensorrt") {
      refuse_given(given,
                   concatenated(tensorrt_.options_for_tensorrt_alone(),
                                {tensorrt_.compute_capability_option()}),
                   "needs the option `target=tensorrt`");
    }
    if (keeps_inputs_ && keeps_outputs_) {
      throw misuse("the option `no_reduce_inputs` rules out the option `no_reduce_outputs`");
    }
    output_.check_for_onnx();
    require_fitting_extension(passing_path_, ".onnx");
    if (inputs_path_.empty() && !output_.path.empty()) {
      inputs_path_ = inputs_beside(output_.path);
      Options with_default = given;
      std::ranges::find(with_default, "save_inputs", &Option::keyword)->paths = {inputs_path_};
      require_separate_paths(with_default);
    }
    require_sample_format(inputs_path_);
  }

  Outcome save(ReducedModel result, const Context& context, Report report) const {
    report_reduction(result, context.row_limit(), report);
    if (!command_.hides_output) {
      report_check_output(result.output, report.text);
    }
    const auto save_others = [&](const Model& /*written*/) {
      if (!inputs_path_.empty()) {
        save_inputs({result.inputs}, inputs_path_);
        report_written("saved_inputs", inputs_path_, report);
      }
      if (!passing_path_.empty() && result.passing) {
        save_onnx(*result.passing, passing_path_, {.execution = context.execution()});
        report_written("min_good", passing_path_, report);
      } else if (!passing_path_.empty()) {
        report.warnings.push_back("no part passed, so " + passing_path_ + " was not written");
      }
    };
    std::optional<Model> kept = output_.save(std::move(result.model), save_others, context, report);
    return {.report = std::move(report), .model = std::move(kept), .arrays = result.inputs};
  }

  ModelInput input_{ModelInput::Formats::Onnx};
  ModelOutput output_;
  RunSettings runs_;
  TensorRtSettings tensorrt_;
  CommandCheckSettings command_;
  ModelSource reference_;
  std::string target_;
  std::string inputs_path_;
  std::string passing_path_;
  std::string mode_ = "bisect";
  bool seeks_nan_ = false;
  bool validates_ = false;
  bool keeps_inputs_ = false;
  bool keeps_outputs_ = false;
};

}  // namespace

void register_reduce(Registry& registry) {
  registry.add<ReduceCommand>(
      {.name = "reduce",
       .summary = "Cut a failing model down to the smallest part that still fails",
       .example = "graftwork reduce failing.onnx -o part.onnx --nan",
       .polygraphy_spelling = "debug reduce",
       .python_note = "`report.arrays` has the tensors at the cut.",
       .makes_model = true});
}

}  // namespace graftwork::commands
