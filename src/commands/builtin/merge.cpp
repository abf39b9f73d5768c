#include <fmt/format.h>

#include "commands/entries.h"
#include "commands/input.h"
#include "commands/options/name_pairs.h"
#include "commands/registry.h"
#include "graftwork/graph/copy.h"
#include "graftwork/surgery/merge.h"
#include "graftwork/weights/adapter.h"

namespace graftwork::commands {
namespace {

Report report_merge(const MergeReport& result, const Model& merged, size_t row_limit) {
  Report report = {.document = {{"connections", Json::array()},
                                {"shared_inputs", result.shared_inputs},
                                {"opset", or_null(find_opset_version(merged.opsets, ""))}},
                   .warnings = result.warnings};
  std::vector<Text::Row> rows;
  for (const auto& [output, input] : result.connections) {
    report.document["connections"].push_back({{"output", output}, {"input", input}});
    rows.push_back({output, "->", input});
  }
  report.text.section("Connected:", std::exchange(rows, {}), row_limit);
  for (const std::string& name : result.shared_inputs) {
    rows.push_back({name});
  }
  report.text.section("Inputs that both models read:", rows, row_limit);
  report.document["renamed_ports"] = result.renamed_ports;
  report.document["renamed_dimensions"] = result.renamed_dimensions;
  report_new_names(result.renamed_functions, "renamed_functions",
                   "Renamed functions of the second model:", row_limit, report);
  report_interface(merged, row_limit, report);
  return report;
}

class MergeStep final : public Step {
 public:
  Options options() override {
    Option other = option::model(
        "OTHER", "The model that runs second, or a checkpoint's LoRA adapter", &other_.source);
    other.role = PathRole::Read;
    return {other,
            option::name_pairs("--connect",
                               "An output of MODEL for an input of OTHER (default: by their names)",
                               "OUTPUT=INPUT", &connections_),
            option::flag("--keep-connected", "Let the connected outputs stay outputs",
                         &keeps_connected_)};
  }

  void prepare(const StepContext& context) override {
    if (!context.is_checkpoint) {
      second_ = other_.load();
    } else if (!connections_.entries.empty() || keeps_connected_) {
      throw misuse(
          "the option `connect` and the option `keep_connected` do not apply to a checkpoint");
    }
  }

  Report apply_to_checkpoint(CheckpointJob& job, const StepContext& /*context*/) override {
    const DenseView base = dense_view_of(std::move(job));
    const auto [plan, result] = plan_merge_adapter(base, other_.source.path);
    job = apply_plan(base, plan);
    Report report = {.document = {{"other", other_.source.to_json()},
                                  {"adapted", result.adapted},
                                  {"replaced", result.replaced}}};
    report.text.line(fmt::format("Merged the adapter into {}, and replaced {}",
                                 count_of(result.adapted.size(), "weight"),
                                 count_of(result.replaced.size(), "tensor")));
    return report;
  }

  Report apply(Model& model, const StepContext& context) override {
    const auto is_known = [&](const NamePair& pair) {
      return model.graph->find_value(pair.first) != nullptr &&
             second_.graph->find_value(pair.second) != nullptr;
    };
    MergeOptions options = {.keeps_connected_outputs = keeps_connected_};
    for (const auto& [output, input] : connections_.resolve(is_known)) {
      options.connections.push_back({output, input});
    }
    result_ = merge_models(model, copy_model(second_), options);
    Report report = report_merge(result_, model, context.row_limit());
    report.document["other"] = other_.source.to_json();
    return report;
  }

  VerifyReport verify(const Model& original, const Model& result,
                      const VerifyOptions& options) const override {
    return verify_merge(original, second_, result, result_, options);
  }

 private:
  ModelInput other_{ModelInput::Formats::Onnx};
  NamePairs connections_;
  bool keeps_connected_ = false;
  Model second_;
  MergeReport result_;
};

}  // namespace

void register_merge(Registry& registry) {
  registry.add_step<MergeStep>(
      {.name = "merge",
       .summary = "Join two models into one, or add a LoRA adapter to its checkpoint",
       .example = "graftwork merge model.onnx head.onnx -o whole.onnx --connect logits=features"},
      {.takes_checkpoints = true,
       .keeps_results = true,
       .needs_load_check = true,
       .joins_models = true});
}

}  // namespace graftwork::commands
