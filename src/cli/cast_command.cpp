#include <fmt/format.h>

#include "cli/running.h"
#include "graftwork/surgery/cast.h"

namespace graftwork::cli {
namespace {

class CastCommand final : public VerifiedCommand {
 public:
  using VerifiedCommand::VerifiedCommand;

  Description describe() const override {
    return {"cast", "Make a model compute in float16, bfloat16 or float32",
            "graftwork cast model.onnx -o half.onnx --to fp16 --verify"};
  }

  std::vector<Argument> arguments() override {
    return concatenated(VerifiedCommand::arguments(),
                        {{.names = "--to",
                          .help = "The new type",
                          .target = &type_,
                          .required = true,
                          .choices = {"fp16", "bf16", "fp32", "float16", "bfloat16", "float32"}},
                         {"--keep-fp32", "NAME",
                          "Also keep these operators or nodes in float32: names, globs or re:REGEX",
                          &options_.keep_float32},
                         {"--no-default-fp32", "",
                          "Convert the nodes that may overflow or underflow too", &converts_all_},
                         {"--convert-io", "", "Give the float inputs and outputs the new type too",
                          &options_.convert_interface}});
  }

 private:
  void change(Model& model, Report& report) override {
    const DType half = type_.starts_with('b') ? DType::BFloat16 : DType::Float16;
    options_.dtype = type_.ends_with("32") ? DType::Float32 : half;
    options_.keep_sensitive = !converts_all_;
    options_.execution = console().execution();
    const CastReport result = cast_model(model, options_);

    auto& [document, text, warnings] = report;
    text.line(fmt::format("Converted {} and {} to {}, and added {}",
                          count_of(result.converted_nodes, "node"),
                          count_of(result.converted_constants, "constant"), name_of(options_.dtype),
                          count_of(result.added_casts, "Cast")));
    if (result.removed_casts != 0) {
      text.line("Removed " + count_of(result.removed_casts, "Cast"));
    }
    if (result.inlined_calls != 0) {
      text.line("Inlined " + count_of(result.inlined_calls, "function call"));
    }
    document.update({{"dtype", name_of(options_.dtype)},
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
    text.section(options_.dtype == DType::Float32 ? "Kept in half precision:" : "Kept in float32:",
                 kept, console().row_limit());
    text.section("Clamped:", clamped, console().row_limit());
    warnings = result.warnings;
    check_loading(model, report);
  }

  CastOptions options_;
  std::string type_;
  bool converts_all_ = false;
};

}  // namespace

std::unique_ptr<Command> make_cast_command(Console& console) {
  return std::make_unique<CastCommand>(console);
}

}  // namespace graftwork::cli
