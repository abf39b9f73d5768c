#include <fmt/format.h>

#include "commands/registry.h"
#include "graftwork/surgery/cast.h"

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
    return {
        option::choice("--to", "The new type", &type_,
                       {"fp16", "bf16", "fp32", "float16", "bfloat16", "float32"})
            .required(),
        option::patterns("--keep-fp32",
                         "Also keep these operators or nodes in float32: names, globs or re:REGEX",
                         &options_.keep_float32)
            .shown_as("NAME"),
        option::flag("--no-default-fp32", "Convert the nodes that may overflow or underflow too",
                     &converts_all_),
        option::flag("--convert-io", "Give the float inputs and outputs the new type too",
                     &options_.convert_interface)};
  }

  void prepare(const StepContext& context) override {
    const DType half = type_.starts_with('b') ? DType::BFloat16 : DType::Float16;
    options_.dtype = type_.ends_with("32") ? DType::Float32 : half;
    options_.keep_sensitive = !converts_all_;
    options_.execution = context.execution();
    check_cast_options(options_);
  }

  Report apply(Model& model, const StepContext& context) override {
    options_.guesses = context.guesses;
    return report_cast(cast_model(model, options_), options_.dtype, context);
  }

 private:
  CastOptions options_;
  std::string type_;
  bool converts_all_ = false;
};

}  // namespace

void register_cast(Registry& registry) {
  registry.add_step<CastStep>(
      {.name = "cast",
       .summary = "Make a model compute in float16, bfloat16 or float32",
       .example = "graftwork cast model.onnx -o half.onnx --to fp16 --verify"},
      {.keeps_results = true, .needs_load_check = true});
}

}  // namespace graftwork::commands
