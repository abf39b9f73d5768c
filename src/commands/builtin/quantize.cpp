#include "graftwork/weights/quantize.h"

#include <fmt/format.h>

#include "commands/entries.h"
#include "commands/options/float_type.h"
#include "commands/registry.h"
#include "graftwork/quant/dequantize.h"

namespace graftwork::commands {
namespace {

class QuantizeStep final : public Step {
 public:
  Options options() override {
    return {
        option::text(
            "--scheme",
            "fp8-dynamic, fp8-block, w8a8, w8a16, w4a16, w4a16-asym, nvfp4a16, mxfp4 or mxfp4a16",
            &options_.scheme)
            .required(),
        option::limit("--group-size",
                      "Weights to a scale in w4a16 and w8a16, or -1 for a row (default: 128)",
                      &group_size_),
        option::patterns("--targets", "Quantize just these modules: names, globs or re:REGEX",
                         &options_.targets)
            .shown_as("MODULE")
            .not_empty(),
        option::patterns("--ignore", "Leave these modules dense too", &options_.ignore)
            .shown_as("MODULE")};
  }

  void prepare(const StepContext& context) override {
    if (group_size_ != kUnset) {
      options_.group_size = group_size_ == UINT64_MAX ? 0 : static_cast<int64_t>(group_size_);
    }
    options_.execution = context.execution();
    options_.run_tasks = context.run_tasks;
    check_quantize_options(options_);
  }

  Report apply_to_checkpoint(CheckpointJob& job, const StepContext& /*context*/) override {
    const DenseView input = dense_view_of(std::move(job));
    const QuantizePlan planned = plan_quantize(input, options_);
    job = apply_plan(input, planned.plan);
    result_ = planned.report;
    return {.warnings = result_.warnings};
  }

  void report_on_written(const CheckpointOutput& output, const StepContext& context,
                         Report& report) override {
    add_errors(output.readings, result_);
    Json& document = report.document = {
        {"scheme", result_.scheme}, {"quantized", Json::array()}, {"left_dense", Json::array()}};
    uint64_t before = 0;
    uint64_t after = 0;
    std::vector<Text::Row> rows;
    for (const auto& [name, dense_bytes, stored_bytes, error, key] : result_.quantized) {
      document["quantized"].push_back({{"name", name},
                                       {"relative_error", or_null(error)},
                                       {"dense_bytes", dense_bytes},
                                       {"stored_bytes", stored_bytes}});
      rows.push_back({name, error ? fmt::format("{:.2f}%", 100 * *error) : "unknown"});
      before += dense_bytes;
      after += stored_bytes;
    }
    report.text.line(fmt::format("Quantized {} as {}, from {} to {}",
                                 count_of(rows.size(), "weight"), result_.scheme,
                                 format_bytes(before), format_bytes(after)));
    report.text.section("Relative errors, the worst first:", std::exchange(rows, {}),
                        context.row_limit());
    for (const auto& [name, reason] : result_.left_dense) {
      document["left_dense"].push_back({{"name", name}, {"reason", reason}});
      rows.push_back({name, reason});
    }
    report.text.section(fmt::format("Left {} dense:", count_of(rows.size(), "weight")), rows,
                        context.row_limit());
  }

 private:
  static constexpr uint64_t kUnset = UINT64_MAX - 1;

  QuantizeOptions options_;
  uint64_t group_size_ = kUnset;
  QuantizeReport result_;
};

class DequantizeStep final : public Step {
 public:
  Options options() override {
    return {dtype_.option("--dtype", "The weights' new type (default: the config's)")};
  }

  Report apply_to_checkpoint(CheckpointJob& job, const StepContext& context) override {
    const DenseView input = dense_view_of(std::move(job));
    const auto [plan, result] = plan_dequantize(input, {dtype_.get()});
    job = apply_plan(input, plan);

    Report report = {.document = {{"method", result.method.empty() ? Json() : Json(result.method)},
                                  {"dequantized", Json::array()}},
                     .warnings = result.warnings};
    std::map<std::string, uint64_t> counts;
    for (const auto& [name, format, stored_bytes] : result.weights) {
      report.document["dequantized"].push_back(
          {{"name", name}, {"format", format}, {"stored_bytes", stored_bytes}});
      ++counts[format];
    }
    report.text.line("Dequantized " + count_of(result.weights.size(), "weight"));
    std::vector<Text::Row> rows;
    for (const auto& [format, count] : counts) {
      rows.push_back({format, std::to_string(count)});
    }
    report.text.table(rows, context.row_limit());
    return report;
  }

 private:
  FloatType dtype_;
};

}  // namespace

void register_quantize(Registry& registry) {
  const StepTraits traits = {.takes_models = false, .takes_checkpoints = true};
  registry.add_step<QuantizeStep>(
      {.name = "quantize",
       .summary = "Round a checkpoint's layers to 8 or 4 bits, for transformers and vLLM",
       .example = "graftwork quantize llama/ -o llama-fp8/ --scheme fp8-dynamic"},
      traits);
  registry.add_step<DequantizeStep>(
      {.name = "dequantize",
       .summary = "Make a quantized checkpoint dense, so that any loader reads it",
       .example = "graftwork dequantize llama-fp8/ -o llama-dense/"},
      traits);
}

}  // namespace graftwork::commands
