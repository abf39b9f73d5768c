#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "cli/running.h"
#include "graftwork/calibration/prune.h"
#include "graftwork/network/checkpoint.h"
#include "graftwork/weights/checkpoint.h"
#include "internal/base/file.h"
#include "internal/formats/safetensors/folder.h"

namespace graftwork::cli {
namespace {

constexpr std::string_view kAccuracyWarning =
    "Magnitude pruning costs accuracy: fine-tune or evaluate the model before you deploy it.";

/// The flags for pruning by what the layers see.
class CalibrationFlags {
 public:
  std::vector<Argument> arguments() {
    const std::vector<Argument> own = {
        {.names = "--method",
         .help = "Default: magnitude. The others need --calibration",
         .target = &method_,
         .choices = {"magnitude", "wanda", "sparsegpt"}},
        {"--calibration", "SAMPLES",
         "An .npz with an array for each input and samples along axis 0, or a folder of them",
         &samples_},
        {"--batch-size", "N", "Samples to run at once (default: 4)", &batch_size_},
        {"--max-error", "E", "Leave layers dense until the outputs' relative error is within E",
         &max_error_},
        {"--held-out", "SAMPLES", "Where to measure that (default: the last fifth of the samples)",
         &held_out_},
        {"--padding-mask", "PATTERN",
         "The arrays that are 0 at padding, which is ignored (default: attention_mask and its kin)",
         &padding_masks_},
        {"--keep-padding", "", "Count padding like any other position", &keeps_padding_}};
    return concatenated(own, run_.runtime_arguments());
  }

  /// Throws if the flags need samples and there are none.
  bool calibrates() const {
    if (samples_.empty() && (method_ != "magnitude" || !max_error_.empty() || !held_out_.empty() ||
                             !padding_masks_.empty() || keeps_padding_ ||
                             batch_size_ != CalibrationOptions().batch_size)) {
      throw Error(ErrorCode::InvalidArgument,
                  "wanda, sparsegpt, --batch-size, --max-error, --held-out and the flags on "
                  "padding need --calibration");
    }
    return !samples_.empty();
  }

  bool is_by_magnitude() const { return method_ == "magnitude"; }

  PruneMethod method() const {
    const std::map<std::string, PruneMethod> methods = {{"magnitude", PruneMethod::Magnitude},
                                                        {"wanda", PruneMethod::Wanda},
                                                        {"sparsegpt", PruneMethod::SparseGpt}};
    return methods.at(method_);
  }

  CalibrationOptions options(Console& console) const {
    return {
        .samples = load(samples_, console),
        .batch_size = batch_size_,
        .max_error = max_error_.empty() ? std::nullopt : std::optional(parse_tolerance(max_error_)),
        .held_out = load(held_out_, console),
        .runtime = run_.runtime(console),
        .execution = console.execution(),
        .padding_masks = padding_masks_,
        .keeps_padding = keeps_padding_};
  }

 private:
  static std::vector<Sample> load(const Words& words, const Console& console) {
    std::vector<Sample> sets;
    for (const std::string& word : words) {
      const std::vector<Sample>* const held = console.held_samples(word);
      sets = concatenated(std::move(sets), held != nullptr ? *held : load_calibration(word));
    }
    return sets;
  }

  std::string method_ = "magnitude";
  Words samples_;
  Words held_out_;
  Words padding_masks_;
  bool keeps_padding_ = false;
  uint64_t batch_size_ = CalibrationOptions().batch_size;
  std::string max_error_;
  RunFlags run_;
};

void report_calibration(const CalibrationReport& result, Report& report) {
  report.document.update({{"samples", result.samples},
                          {"held_out_samples", result.held_out_samples},
                          {"padding_share", result.padding_share},
                          {"sparse_share", result.solved_share},
                          {"output_error", or_null(result.output_error)}});
  report.text.line(fmt::format("Calibrated on {}; {:.1f}% of the multiply-adds became sparse",
                               count_of(result.samples, "sample"), 100 * result.solved_share));
  if (result.padding_share > 0) {
    report.text.line(
        fmt::format("{:.1f}% of the samples' positions were padding", 100 * result.padding_share));
  }
  if (result.output_error) {
    report.text.line(fmt::format("The outputs' relative error is {:.3g} on {}",
                                 *result.output_error,
                                 count_of(result.held_out_samples, "held-out sample")));
  }
}

class PruneCommand final : public WritingCommand {
 public:
  using WritingCommand::WritingCommand;

  Description describe() const override {
    return {
        "prune",
        "Make weights 2:4 sparse, by magnitude or from sample inputs",
        "graftwork prune model.onnx -o pruned.onnx --method sparsegpt --calibration samples.npz",
        {"surgeon", "prune"}};
  }

  std::vector<Argument> arguments() override {
    return concatenated(WritingCommand::arguments(),
                        {{"--include", "PATTERN",
                          "Prune only these weights: names, globs or re:REGEX", &options_.include},
                         {"--exclude", "PATTERN", "Leave these weights alone", &options_.exclude},
                         {"--save-checkpoint", "DIR",
                          "Also write the weights as the checkpoint that the model was built from",
                          &checkpoint_folder_}},
                        calibration_.arguments());
  }

  void run() override {
    const bool needs_graph = calibration_.calibrates() || !checkpoint_folder_.empty();
    if (!input_is_checkpoint()) {
      WritingCommand::run();
      return;
    }
    if (needs_graph) {
      throw Error(ErrorCode::InvalidArgument,
                  "a checkpoint has no graph to run; build an ONNX model of it, and prune that "
                  "with --calibration and --save-checkpoint");
    }
    run_on_checkpoint([this](const DenseView& input, Report& output) {
      PrunePlan planned = plan_prune(input, options_);
      add_to_output(planned.report, output);
      return std::move(planned.plan);
    });
  }

 private:
  Check make_check(const Model& model, Report& report) override {
    if (checkpoint_folder_.empty()) {
      return {};
    }
    // If it cannot be written, say so before the long work.
    recorded_checkpoint(model);
    require_checkpoint_folder(checkpoint_folder_, std::string(kUsualFileName));
    if (!output().empty() && leads_into(directory_entry_of(output()), checkpoint_folder_)) {
      throw Error(ErrorCode::InvalidArgument,
                  "is inside the folder that --save-checkpoint replaces", output());
    }
    return followed_by({}, [this, &model, &report] { write_checkpoint(model, report); });
  }

  void write_checkpoint(const Model& model, Report& report) const {
    if (!checkpoint_files_in(checkpoint_folder_, std::string(kUsualFileName)).empty()) {
      report.warnings.push_back("the checkpoint in " + checkpoint_folder_ + " was replaced");
    }
    const uint64_t bytes = save_checkpoint(recorded_checkpoint(model, &report.warnings),
                                           checkpoint_folder_, console().execution());
    report.document["checkpoint"] = {{"path", checkpoint_folder_}, {"bytes", bytes}};
    report.text.line(fmt::format("Wrote {} ({})", checkpoint_folder_, format_bytes(bytes)));
  }

  void change(Model& model, Report& output) override {
    if (calibration_.calibrates()) {
      const CalibratedPruneReport result =
          prune_calibrated(model, options_, calibration_.method(), calibration_.options(console()));
      add_to_output(result.weights, output);
      report_calibration(result.calibration, output);
    } else {
      add_to_output(prune(model, options_), output);
    }
  }

  void add_to_output(const PruneReport& report, Report& output) const {
    auto& [document, text, warnings] = output;
    document["pruned"] = Json::array();
    std::vector<Text::Row> rows;
    for (const PruneReport::Pruned& pruned : report.pruned) {
      document["pruned"].emplace_back(to_json(pruned.tensor))["axis"] = or_null(pruned.axis);
      const std::string axis = pruned.axis ? fmt::format("axis {}", *pruned.axis) : "reshaped";
      rows.push_back(concatenated(to_row(pruned.tensor), {axis}));
      if (pruned.error) {
        document["pruned"].back()["error"] = *pruned.error;
        rows.back().push_back(fmt::format("error {:.4f}", *pruned.error));
      }
    }
    text.line(fmt::format("Pruned {} to 2:4", count_weights(report.pruned)));
    if (console().is_verbose() || calibration_.calibrates()) {
      text.table(rows, console().row_limit());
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
    if (!report.pruned.empty() && calibration_.is_by_magnitude()) {
      document["note"] = kAccuracyWarning;
      text.line(kAccuracyWarning);
    }
    warnings = report.warnings;
  }

  PruneOptions options_;
  CalibrationFlags calibration_;
  std::string checkpoint_folder_;
};

}  // namespace

std::unique_ptr<Command> make_prune_command(Console& console) {
  return std::make_unique<PruneCommand>(console);
}

}  // namespace graftwork::cli
