#include <fmt/format.h>

#include "commands/options/float_type.h"
#include "commands/registry.h"
#include "graftwork/surgery/cast.h"
#include "graftwork/weights/checkpoint.h"

namespace graftwork::commands {
namespace {

Report report_cast(const CastReport& result, DType dtype, const Context& context) {
  Report report;
  auto& [document, text, warnings] = report;
  text.line(fmt::format("Converted {} and {} to {}, and added {}",
                        count_of(result.converted_nodes, "node"),
                        count_of(result.converted_constants, "constant"), name_of(dtype),
                        count_of(result.added_casts, "Cast")));
  if (result.removed_casts != 0) {
    text.line("Removed " + count_of(result.removed_casts, "Cast"));
  }
  if (result.inlined_calls != 0) {
    text.line("Inlined " + count_of(result.inlined_calls, "function call"));
  }
  document.update({{"dtype", name_of(dtype)},
                   {"converted_nodes", result.converted_nodes},
                   {"converted_constants", result.converted_constants},
                   {"added_casts", result.added_casts},
                   {"removed_casts", result.removed_casts},
                   {"inlined_calls", result.inlined_calls},
                   {"kept_fp32", Json::array()},
                   {"clamped", Json::array()}});
  std::vector<Text::Row> kept;
  for (const auto& [op, reason, nodes] : result.kept) {
    document["kept_fp32"].push_back({{"op", op}, {"nodes", nodes}, {"reason", reason}});
    kept.push_back({op, std::to_string(nodes), reason});
  }
  std::vector<Text::Row> clamped;
  for (const auto& [name, values, extreme] : result.clamped) {
    document["clamped"].push_back({{"name", name}, {"values", values}, {"extreme", extreme}});
    clamped.push_back({name, count_of(values, "value"), fmt::format("such as {:.3g}", extreme)});
  }
  text.section(dtype == DType::Float32 ? "Kept in half precision:" : "Kept in float32:", kept,
               context.row_limit());
  text.section("Clamped:", clamped, context.row_limit());
  warnings = result.warnings;
  return report;
}

class CastStep final : public Step {
 public:
  Options options() override {
    return {type_.option("--to", "The new type").required(),
            option::patterns(
                "--keep-fp32",
                "Also keep these operators, nodes or tensors in float32: names, globs or re:REGEX",
                &options_.keep_float32)
                .shown_as("NAME"),
            option::flag("--no-default-fp32",
                         "Convert the nodes that may overflow or underflow too", &converts_all_),
            option::flag("--convert-io", "Give the float inputs and outputs the new type too",
                         &options_.convert_interface)};
  }

  void prepare(const StepContext& context) override {
    if (context.is_checkpoint && options_.convert_interface) {
      throw misuse("the option `convert_io` does not apply to a checkpoint");
    }
    options_.dtype = type_.get().value_or(options_.dtype);
    options_.keep_sensitive = !converts_all_;
    options_.execution = context.execution();
    check_cast_options(options_);
  }

  Report apply(Model& model, const StepContext& context) override {
    options_.guesses = context.guesses;
    return report_cast(cast_model(model, options_), options_.dtype, context);
  }

  Report apply_to_checkpoint(CheckpointJob& job, const StepContext& context) override {
    const DenseView input = dense_view_of(std::move(job));
    const auto [plan, result] =
        plan_cast(input, {options_.dtype, options_.keep_float32, options_.keep_sensitive});
    job = apply_plan(input, plan);
    Report report = {.document = {{"dtype", name_of(options_.dtype)},
                                  {"converted", result.converted},
                                  {"kept", result.kept}},
                     .warnings = result.warnings};
    report.text.line(fmt::format("Converted {} to {}", count_of(result.converted.size(), "tensor"),
                                 name_of(options_.dtype)));
    std::vector<Text::Row> rows;
    for (const std::string& name : result.kept) {
      rows.push_back({name, name_of(job.checkpoint.tensors.at(name).dtype())});
    }
    report.text.section("Kept as they are:", rows, context.row_limit());
    return report;
  }

 private:
  CastOptions options_;
  FloatType type_;
  bool converts_all_ = false;
};

}  // namespace

void register_cast(Registry& registry) {
  registry.add_step<CastStep>(
      {.name = "cast",
       .summary = "Make a model or a checkpoint float16, bfloat16 or float32",
       .example = "graftwork cast model.onnx -o half.onnx --to fp16 --verify"},
      {.takes_checkpoints = true, .keeps_results = true, .needs_load_check = true});
}

}  // namespace graftwork::commands
