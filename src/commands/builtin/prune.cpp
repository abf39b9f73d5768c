#include "graftwork/calibration/prune.h"
#include "commands/calibration_settings.h"
#include "commands/entries.h"
#include "commands/registry.h"
#include "graftwork/graph/copy.h"
#include "graftwork/language/calibrate.h"
#include "graftwork/network/checkpoint.h"
#include "graftwork/sparse/dense_view.h"
#include "graftwork/weights/checkpoint.h"
#include "internal/base/file.h"
#include "internal/formats/safetensors/folder.h"

namespace graftwork::commands {
namespace {

constexpr std::string_view kAccuracyWarning =
    "Magnitude pruning costs accuracy: fine-tune or evaluate the model before you deploy it.";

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
                       &method_, {"magnitude", "wanda", "sparsegpt"})};
    return concatenated(
        own,
        calibration_.options("Leave layers dense until the outputs' relative error is within E"));
  }

  void prepare(const StepContext& context) override {
    if (!calibrates() && (method_ != "magnitude" || calibration_.has_details())) {
      throw misuse(
          "wanda, sparsegpt, the option `batch_size`, the option `max_error`, the option "
          "`held_out` and the options on padding need the option `calibration`");
    }
    if (context.is_checkpoint && has_other_outputs()) {
      throw misuse(
          "the option `save_checkpoint` is for an ONNX model; a checkpoint's output is one");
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
    options_ = calibration_.load(context);
  }

  void look_ahead(Step& next) override {
    auto* const sweeper = dynamic_cast<SweepingStep*>(&next);
    is_left_to_next_ = sweeper != nullptr && method_ == "sparsegpt" && !calibration_.has_budget() &&
                       !has_other_outputs() && sweeper->takes_over(selection_, calibration_);
  }

  Report apply(Model& model, const StepContext& context) override {
    if (has_other_outputs()) {
      recorded_checkpoint(model);  // If it has none, say so before the long work.
    }
    Report report;
    if (is_left_to_next_) {
      report.document["joined_next_step"] = true;
      report.text.line("Left to the next step, which prunes and rounds in one sweep");
    } else if (calibrates()) {
      const CalibratedPruneReport result = prune_calibrated(model, selection_, method(), options_);
      report = report_on(result.weights, context);
      report_calibration(result.calibration, "sparse", report);
    } else {
      report = report_on(prune(model, selection_), context);
    }
    if (has_other_outputs()) {
      pruned_ = copy_model(model);
    }
    return report;
  }

  Report apply_to_checkpoint(CheckpointJob& job, const StepContext& context) override {
    const DenseView input = dense_view_of(std::move(job));
    if (calibrates()) {
      calibration_.add_text(input.checkpoint, context, options_);
      const auto [plan, result] = plan_calibrated_prune(input, selection_, method(), options_);
      job = apply_plan(input, plan);
      Report report = report_on(result.weights, context);
      report_calibration(result.calibration, "sparse", report);
      return report;
    }
    const auto [plan, result] = plan_prune(input, selection_);
    job = apply_plan(input, plan);
    return report_on(result, context);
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
  bool calibrates() const { return calibration_.has_samples(); }

  PruneMethod method() const {
    const std::map<std::string, PruneMethod> methods = {{"magnitude", PruneMethod::Magnitude},
                                                        {"wanda", PruneMethod::Wanda},
                                                        {"sparsegpt", PruneMethod::SparseGpt}};
    return methods.at(method_);
  }

  Report report_on(const PruneReport& result, const Context& context) const {
    Report report = report_pruning(result, context.verbose || calibrates(), context);
    if (!result.pruned.empty() && method_ == "magnitude") {
      report.document["note"] = kAccuracyWarning;
      report.text.line(kAccuracyWarning);
    }
    return report;
  }

  PruneOptions selection_;
  CalibrationOptions options_;
  std::string method_ = "magnitude";
  CalibrationSettings calibration_;
  bool is_left_to_next_ = false;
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
