#include "graftwork/quant/dequantize.h"

#include "commands/entries.h"
#include "commands/options/float_type.h"
#include "commands/registry.h"
#include "graftwork/surgery/dequantize.h"

namespace graftwork::commands {
namespace {

/// Adds the weights of a model or of a checkpoint.
void list_dequantized(const auto& weights, const Context& context, Report& report) {
  report.document["dequantized"] = Json::array();
  std::map<std::string, uint64_t> counts;
  for (const auto& [name, format, stored_bytes] : weights) {
    report.document["dequantized"].push_back(
        {{"name", name}, {"format", format}, {"stored_bytes", stored_bytes}});
    ++counts[format];
  }
  report.text.line("Dequantized " + count_of(weights.size(), "weight"));
  std::vector<Text::Row> rows;
  for (const auto& [format, count] : counts) {
    rows.push_back({format, std::to_string(count)});
  }
  report.text.table(rows, context.row_limit());
}

class DequantizeStep final : public Step {
 public:
  Options options() override {
    return {dtype_.option("--dtype", "A checkpoint's new type (default: the config's)")};
  }

  void prepare(const StepContext& context) override {
    if (!context.is_checkpoint && dtype_.get()) {
      throw misuse("the option `dtype` is for a checkpoint; run `graftwork cast` on the result");
    }
  }

  Report apply(Model& model, const StepContext& context) override {
    const DequantizeModelReport result = dequantize_model(model);
    Report report = {.document = {{"activations", result.activations}},
                     .warnings = result.warnings};
    list_dequantized(result.weights, context, report);
    if (result.activations != 0) {
      report.text.line("Took the rounding from " + count_of(result.activations, "activation"));
    }
    return report;
  }

  Report apply_to_checkpoint(CheckpointJob& job, const StepContext& context) override {
    const DenseView input = dense_view_of(std::move(job));
    const auto [plan, result] = plan_dequantize(input, {dtype_.get()});
    job = apply_plan(input, plan);
    Report report = {.document = {{"method", result.method.empty() ? Json() : Json(result.method)}},
                     .warnings = result.warnings};
    list_dequantized(result.weights, context, report);
    return report;
  }

 private:
  FloatType dtype_;
};

}  // namespace

void register_dequantize(Registry& registry) {
  registry.add_step<DequantizeStep>(
      {.name = "dequantize",
       .summary = "Make a quantized model or checkpoint compute in floats again",
       .example = "graftwork dequantize llama-fp8/ -o llama-dense/"},
      {.takes_checkpoints = true, .needs_load_check = true});
}

}  // namespace graftwork::commands
