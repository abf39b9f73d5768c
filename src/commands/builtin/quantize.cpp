#include "graftwork/weights/quantize.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "commands/calibration_settings.h"
#include "commands/entries.h"
#include "commands/registry.h"
#include "commands/target_report.h"
#include "graftwork/language/calibrate.h"

namespace graftwork::commands {
namespace {

struct QuantizedRow {
  std::string name;
  std::optional<double> error;
  uint64_t dense_bytes = 0;
  uint64_t stored_bytes = 0;
  Json more = Json::object();  ///< Texts, each of which gets a column.
};

void list_quantized(const std::string& scheme, const std::vector<QuantizedRow>& weights,
                    const auto& left_dense, const Context& context, Report& report) {
  Json& document = report.document;
  document.update(
      {{"scheme", scheme}, {"quantized", Json::array()}, {"left_dense", Json::array()}});
  uint64_t before = 0;
  uint64_t after = 0;
  std::vector<Text::Row> rows;
  for (const auto& [name, error, dense_bytes, stored_bytes, more] : weights) {
    document["quantized"].push_back({{"name", name},
                                     {"relative_error", or_null(error)},
                                     {"dense_bytes", dense_bytes},
                                     {"stored_bytes", stored_bytes}});
    document["quantized"].back().update(more);
    rows.push_back({name, error ? fmt::format("{:.2f}%", 100 * *error) : "unknown"});
    rows.back().insert(rows.back().end(), more.begin(), more.end());
    before += dense_bytes;
    after += stored_bytes;
  }
  report.text.line(fmt::format("Quantized {} as {}, from {} to {}", count_of(rows.size(), "weight"),
                               scheme, format_bytes(before), format_bytes(after)));
  report.text.section("Relative errors, the worst first:", std::exchange(rows, {}),
                      context.row_limit());
  for (const auto& [name, reason] : left_dense) {
    document["left_dense"].push_back({{"name", name}, {"reason", reason}});
    rows.push_back({name, reason});
  }
  report.text.section(fmt::format("Left {} dense:", count_of(rows.size(), "weight")), rows,
                      context.row_limit());
}

void choose_method(const std::string& name, QuantizeModelOptions& options) {
  const std::map<std::string, Rounding> roundings = {
      {"nearest", Rounding::Nearest}, {"gptq", Rounding::Gptq}, {"awq", Rounding::Awq}};
  const std::map<std::string, RangeMethod> ranges = {{"minmax", RangeMethod::MinMax},
                                                     {"percentile", RangeMethod::Percentile},
                                                     {"entropy", RangeMethod::Entropy},
                                                     {"mse", RangeMethod::Mse}};
  if (roundings.contains(name) && !options.rounding) {
    options.rounding = roundings.at(name);
  } else if (ranges.contains(name) && !options.ranges) {
    options.ranges = ranges.at(name);
  } else if (name == "smoothquant") {
    options.asks_for_smoothing = true;
  } else {
    throw misuse(
        fmt::format("the option `method` takes one of nearest, gptq and awq, one of minmax, "
                    "percentile, entropy "
                    "and mse, and smoothquant; '{}' does not fit",
                    name));
  }
}

class QuantizeStep final : public SweepingStep {
 public:
  Options options() override {
    const Options own = {
        option::text("--scheme",
                     "w8a8, w8a16, w4a16, w4a16-asym; for ONNX also fp8; for a checkpoint also "
                     "fp8-dynamic, fp8-block, nvfp4a16, mxfp4 and mxfp4a16",
                     &options_.scheme)
            .required(),
        option::limit("--group-size",
                      "Weights to a scale in w4a16 and w8a16; in a checkpoint, -1 for a row "
                      "(default: 128, and 32 for ONNX Runtime)",
                      &group_size_),
        option::patterns(
            "--targets",
            "Quantize just these modules, weights, nodes or operators: names, globs or re:REGEX",
            &options_.targets)
            .shown_as("NAME")
            .not_empty(),
        option::patterns("--ignore", "Leave these dense too", &options_.ignore).shown_as("NAME"),
        target_option("The runtime that an ONNX model is for (default: onnxruntime)", &target_),
        option::names("--method",
                      "For the weights nearest, gptq or awq; for the inputs minmax, percentile, "
                      "entropy or mse, and smoothquant",
                      &methods_)
            .shown_as("METHOD"),
        option::real("--smoothing",
                     "SmoothQuant's alpha, or 0 for none (default: the best for each input)",
                     &options_.smoothing)
            .shown_as("ALPHA")};
    return concatenated(own, calibration_.options("Keep layers in higher precision until the "
                                                  "outputs' relative error is within E"));
  }

  void prepare(const StepContext& context) override {
    if (group_size_ != kUnset) {
      options_.group_size = static_cast<int64_t>(group_size_);
    }
    options_.target = to_target(target_);
    for (const std::string& name : methods_) {
      choose_method(lower_case(name), options_);
    }
    if (!calibration_.has_samples() && calibration_.has_details()) {
      throw misuse(
          "the option `batch_size`, the option `max_error`, the option `held_out` and the "
          "options on padding need the option `calibration`");
    }
    options_.calibration = calibration_.load(context);
    is_for_checkpoint_ = context.is_checkpoint;
    if (is_for_checkpoint_) {
      prepare_for_checkpoint(context);
    } else {
      check_quantize_options(options_);
    }
  }

  bool takes_over(const PruneOptions& selection, const CalibrationSettings& samples) override {
    const bool fits = !is_for_checkpoint_ && rounds_by_gptq(options_) &&
                      !calibration_.has_budget() && calibration_.has_samples_of(samples);
    options_.pruning = fits ? std::optional(selection) : std::nullopt;
    return fits;
  }

  Report apply(Model& model, const StepContext& /*context*/) override {
    of_model_ = quantize_model(model, options_);
    return {.warnings = of_model_.warnings};
  }

  void report_on_saved(const StepContext& context, Report& report) override {
    if (of_model_.pruning) {
      report.append(report_pruning(*of_model_.pruning, true, context));
    }
    std::vector<QuantizedRow> rows;
    for (const auto& [name, op, precision, dense_bytes, stored_bytes, error] :
         of_model_.quantized) {
      rows.push_back(
          {name, error(), dense_bytes, stored_bytes, {{"op", op}, {"precision", precision}}});
    }
    std::ranges::stable_sort(rows, std::greater<>(), &QuantizedRow::error);
    list_quantized(of_model_.scheme, rows, of_model_.left_dense, context, report);
    report.document.update(
        {{"target", target_.empty() ? "onnxruntime" : target_}, {"methods", of_model_.methods}});
    if (!of_model_.methods.empty()) {
      report.text.line(fmt::format("Methods: {}", fmt::join(of_model_.methods, ", ")));
    }
    if (of_model_.calibration) {
      report_calibration(*of_model_.calibration, "quantized", report);
    }
  }

  Report apply_to_checkpoint(CheckpointJob& job, const StepContext& context) override {
    const DenseView input = dense_view_of(std::move(job));
    calibration_.add_text(input.checkpoint, context, options_.calibration);
    const QuantizePlan planned =
        calibration_.has_samples()
            ? plan_calibrated_quantize(input, for_checkpoint_,
                                       options_.rounding.value_or(Rounding::Gptq),
                                       options_.calibration)
            : plan_quantize(input, for_checkpoint_);
    job = apply_plan(input, planned.plan);
    of_checkpoint_ = planned.report;
    return {.warnings = of_checkpoint_.warnings};
  }

  void report_on_written(const CheckpointOutput& output, const StepContext& context,
                         Report& report) override {
    add_errors(output.readings, of_checkpoint_);
    std::vector<QuantizedRow> rows;
    for (const auto& [name, dense_bytes, stored_bytes, error, key] : of_checkpoint_.quantized) {
      rows.push_back({name, error, dense_bytes, stored_bytes});
    }
    list_quantized(of_checkpoint_.scheme, rows, of_checkpoint_.left_dense, context, report);
  }

 private:
  static constexpr uint64_t kUnset = UINT64_MAX - 1;

  void prepare_for_checkpoint(const StepContext& context) {
    if (!target_.empty() || options_.ranges || options_.smoothing || options_.asks_for_smoothing ||
        calibration_.has_budget() || calibration_.holds_out()) {
      throw misuse(
          "the option `target`, the option `max_error`, the option `held_out` and the methods for "
          "inputs are for an ONNX model");
    }
    if (calibration_.has_samples()) {
      check_calibrated_scheme(options_.scheme, options_.rounding.value_or(Rounding::Gptq));
    } else if (options_.rounding.value_or(Rounding::Nearest) != Rounding::Nearest) {
      throw misuse("gptq and awq need the option `calibration`");
    }
    for_checkpoint_ = {options_.scheme, options_.group_size, options_.targets,
                       options_.ignore, context.execution(), context.run_tasks};
    check_quantize_options(for_checkpoint_);
  }

  QuantizeModelOptions options_;
  QuantizeOptions for_checkpoint_;
  bool is_for_checkpoint_ = false;
  uint64_t group_size_ = kUnset;
  std::string target_;
  Names methods_;
  CalibrationSettings calibration_;
  QuantizeModelReport of_model_;
  QuantizeReport of_checkpoint_;
};

}  // namespace

void register_quantize(Registry& registry) {
  registry.add_step<QuantizeStep>(
      {.name = "quantize",
       .summary = "Round a model's or a checkpoint's layers to 8 or 4 bits",
       .example =
           "graftwork quantize model.onnx -o int8.onnx --scheme w8a8 --calibration samples.npz"},
      {.takes_checkpoints = true, .needs_load_check = true, .runs_model = true});
}

}  // namespace graftwork::commands
