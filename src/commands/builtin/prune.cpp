#include <fmt/format.h>

#include "commands/data_loader_settings.h"
#include "commands/entries.h"
#include "commands/registry.h"
#include "graftwork/calibration/prune.h"
#include "graftwork/graph/copy.h"
#include "graftwork/network/checkpoint.h"
#include "graftwork/sparse/dense_view.h"
#include "graftwork/weights/checkpoint.h"
#include "internal/base/file.h"
#include "internal/formats/safetensors/folder.h"

namespace graftwork::commands {
namespace {

constexpr std::string_view kAccuracyWarning =
    "Magnitude pruning costs accuracy: fine-tune or evaluate the model before you deploy it.";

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

class PruneStep final : public Step {
 public:
  Options options() override {
    const Options own = {
        option::patterns("--include", "Prune only these weights: names, globs or re:REGEX",
                         &selection_.include)
            .not_empty(),
        option::patterns("--exclude", "Leave these weights alone", &selection_.exclude),
        option::path("--save-checkpoint",
                     "Also write the weights as the checkpoint that the model was built from",
                     &checkpoint_folder_, PathRole::Written)
            .shown_as("DIR"),
        option::choice("--method", "Default: magnitude. The others need the option `calibration`",
                       &method_, {"magnitude", "wanda", "sparsegpt"}),
        option::samples(
            "--calibration",
            "An .npz with an array for each input and samples along axis 0, or a folder of them",
            &samples_)
            .shown_as("SAMPLES"),
        option::number("--batch-size", "Samples to run at once (default: 4)", &batch_size_),
        option::real("--max-error",
                     "Leave layers dense until the outputs' relative error is within E",
                     &options_.max_error)
            .shown_as("E"),
        option::samples("--held-out",
                        "Where to measure that (default: the last fifth of the samples)",
                        &held_out_)
            .shown_as("SAMPLES"),
        option::patterns("--padding-mask",
                         "The arrays that are 0 at padding, which is ignored (default: "
                         "attention_mask and its kin)",
                         &options_.padding_masks),
        option::flag("--keep-padding", "Count padding like any other position",
                     &options_.keeps_padding)};
    return concatenated(own, loader_.options());
  }

  void prepare(const StepContext& context) override {
    if (!calibrates() &&
        (method_ != "magnitude" || options_.max_error || !held_out_.empty() ||
         !options_.padding_masks.empty() || options_.keeps_padding || batch_size_)) {
      throw misuse(
          "wanda, sparsegpt, the option `batch_size`, the option `max_error`, the option "
          "`held_out` and the options on padding need the option `calibration`");
    }
    if (context.is_checkpoint && (calibrates() || has_other_outputs())) {
      throw misuse(
          "a checkpoint has no graph to run; build an ONNX model of it, and prune that with the "
          "option `calibration` and the option `save_checkpoint`");
    }
    if (has_other_outputs()) {
      require_checkpoint_folder(checkpoint_folder_, std::string(kUsualFileName));
      if (!context.output.empty() &&
          leads_into(directory_entry_of(context.output), checkpoint_folder_)) {
        throw Error(ErrorCode::InvalidArgument,
                    "is inside the folder that the option `save_checkpoint` replaces",
                    context.output);
      }
    }
    options_.samples = samples_.load(load_calibration);
    if (loader_.is_given()) {
      options_.samples = concatenated(std::move(options_.samples), loader_.load(context));
    }
    options_.held_out = held_out_.load(load_calibration);
    options_.batch_size = batch_size_.value_or(options_.batch_size);
    options_.runtime = context.runtime;
    options_.execution = context.execution();
  }

  Report apply(Model& model, const StepContext& context) override {
    if (has_other_outputs()) {
      recorded_checkpoint(model);  // If it has none, say so before the long work.
    }
    Report report;
    if (calibrates()) {
      const CalibratedPruneReport result = prune_calibrated(model, selection_, method(), options_);
      report = report_pruning(result.weights, context);
      report_calibration(result.calibration, report);
    } else {
      report = report_pruning(prune(model, selection_), context);
    }
    if (has_other_outputs()) {
      pruned_ = copy_model(model);
    }
    return report;
  }

  Report apply_to_checkpoint(CheckpointJob& job, const StepContext& context) override {
    const DenseView input = dense_view_of(std::move(job));
    const auto [plan, result] = plan_prune(input, selection_);
    job = apply_plan(input, plan);
    return report_pruning(result, context);
  }

  bool has_other_outputs() const override { return !checkpoint_folder_.empty(); }

  void save_other_outputs(const StepContext& context, Report& report) override {
    if (!checkpoint_files_in(checkpoint_folder_, std::string(kUsualFileName)).empty()) {
      report.warnings.push_back("the checkpoint in " + checkpoint_folder_ + " was replaced");
    }
    const uint64_t bytes = save_checkpoint(recorded_checkpoint(pruned_, &report.warnings),
                                           checkpoint_folder_, context.execution());
    report_written("checkpoint", checkpoint_folder_, bytes, report);
  }

 private:
  bool calibrates() const { return !samples_.empty() || loader_.is_given(); }

  PruneMethod method() const {
    const std::map<std::string, PruneMethod> methods = {{"magnitude", PruneMethod::Magnitude},
                                                        {"wanda", PruneMethod::Wanda},
                                                        {"sparsegpt", PruneMethod::SparseGpt}};
    return methods.at(method_);
  }

  Report report_pruning(const PruneReport& result, const Context& context) const {
    Report report;
    auto& [document, text, warnings] = report;
    document["pruned"] = Json::array();
    std::vector<Text::Row> rows;
    for (const PruneReport::Pruned& pruned : result.pruned) {
      document["pruned"].emplace_back(to_json(pruned.tensor))["axis"] = or_null(pruned.axis);
      const std::string axis = pruned.axis ? fmt::format("axis {}", *pruned.axis) : "reshaped";
      rows.push_back(concatenated(to_row(pruned.tensor), {axis}));
      if (pruned.error) {
        document["pruned"].back()["error"] = *pruned.error;
        rows.back().push_back(fmt::format("error {:.4f}", *pruned.error));
      }
    }
    text.line(fmt::format("Pruned {} to 2:4", count_weights(result.pruned)));
    if (context.verbose || calibrates()) {
      text.table(rows, context.row_limit());
    }

    document["skipped"] = Json::array();
    rows.clear();
    for (const PruneReport::Skipped& skipped : result.skipped) {
      Json& entry = document["skipped"].emplace_back(to_json(skipped.tensor));
      entry["obstacle"] =
          skipped.obstacle == Obstacle::None ? "excluded" : name_of(skipped.obstacle);
      entry["reason"] = skipped.reason;
      rows.push_back(concatenated(to_row(skipped.tensor), {skipped.reason}));
    }
    if (!rows.empty()) {
      text.line(fmt::format("Left {} alone:", count_weights(result.skipped)));
      text.table(rows, context.row_limit());
    }
    if (!result.pruned.empty() && method_ == "magnitude") {
      document["note"] = kAccuracyWarning;
      text.line(kAccuracyWarning);
    }
    warnings = result.warnings;
    return report;
  }

  PruneOptions selection_;
  CalibrationOptions options_;
  std::string method_ = "magnitude";
  Samples samples_;
  DataLoaderSettings loader_;
  Samples held_out_;
  std::optional<uint64_t> batch_size_;
  std::string checkpoint_folder_;
  Model pruned_;  ///< For that folder, since later steps may change the model.
};

}  // namespace

void register_prune(Registry& registry) {
  registry.add_step<PruneStep>(
      {.name = "prune",
       .summary = "Make weights 2:4 sparse, by magnitude or from sample inputs",
       .example =
           "graftwork prune model.onnx -o pruned.onnx --method sparsegpt --calibration samples.npz",
       .polygraphy_spelling = "surgeon prune"},
      {.takes_checkpoints = true, .runs_model = true});
}

}  // namespace graftwork::commands
