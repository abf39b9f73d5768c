#include "graftwork/debug/lint.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "commands/entries.h"
#include "commands/input.h"
#include "commands/paths.h"
#include "commands/registry.h"
#include "commands/run_settings.h"
#include "internal/base/output_file.h"
#include "internal/graph/guards.h"

namespace graftwork::commands {
namespace {

/// In Polygraphy's form, with its words for the levels and the sources.
Json lint_to_json(const LintReport& result) {
  constexpr std::array kSources = {"onnx_loader", "onnx_checker", "onnx_graphsurgeon",
                                   "onnxruntime"};
  Json entries = Json::array();
  for (const LintEntry& entry : result.entries) {
    entries.push_back({{"level", entry.is_error ? "exception" : "warning"},
                       {"source", kSources.at(static_cast<size_t>(entry.source))},
                       {"message", entry.message}});
    if (!entry.node.empty()) {
      entries.back()["nodes"] = Json::array({entry.node});
    }
  }
  return {{"summary", {{"passing", result.passing}, {"failing", result.failing}}},
          {"lint_entries", std::move(entries)}};
}

class LintCommand final : public Command {
 public:
  Options options() override {
    Options samples = runs_.sample_options();
    samples.front().names = "--input-shapes,--inputs";
    return concatenated(input_.options(),
                        {input_.float16_option(),
                         option::path("-o,--output", "Also save the report, as Polygraphy's JSON",
                                      &output_, PathRole::Written)},
                        runs_.runtime_options(), samples);
  }

  Outcome run(const Context& context, const Options& /*given*/) override {
    require_fitting_extension(output_, ".json");
    if (!output_.empty() && !input_.source.model && replaces(output_, input_.source.path)) {
      throw Error(ErrorCode::InvalidArgument, "is the model; name another file", output_);
    }
    Outcome outcome = {input_.start_report()};
    Report& report = outcome.report;
    const LintReport result = load_and_lint(context, report);
    for (const auto& [is_error, source, message, node, op] : result.entries) {
      const std::string place =
          node.empty() ? "" : fmt::format("{} ({}): ", describe("node", node), op);
      report.text.line(fmt::format("{}: {}{}", is_error ? "Error" : "Warning", place, message));
    }
    report.text.line(fmt::format("{} passed, and {} failed",
                                 count_of(result.passing.size(), "node"), result.failing.size()));
    const Json document = lint_to_json(result);
    report.document.update(document);
    if (!output_.empty()) {
      write_file(output_, serialize(document));
      report_written("output", output_, report);
    }
    if (const auto errors = std::ranges::count(result.entries, true, &LintEntry::is_error);
        errors != 0) {
      outcome.failure = fmt::format("{}: has {}", input_.source.name(), count_of(errors, "error"));
    }
    return outcome;
  }

 private:
  LintReport load_and_lint(const Context& context, Report& report) const {
    Model model;
    try {
      model = input_.load();
    } catch (const Error& error) {
      if (error.code() != ErrorCode::InvalidInput) {
        throw;
      }
      return {{{.is_error = true, .message = error.what()}}};
    }
    if (!output_.empty()) {
      require_not_an_input(output_, model.origin);
    }
    input_.cast_if_asked(model, context, report);
    return lint(model, {runs_.runtime(context), runs_.inputs(context)});
  }

  ModelInput input_{ModelInput::Formats::Onnx};
  RunSettings runs_;
  std::string output_;
};

}  // namespace

void register_lint(Registry& registry) {
  registry.add<LintCommand>(
      {.name = "check lint",
       .summary = "List each node that ONNX Runtime cannot run, and what no output needs",
       .example = "graftwork check lint model.onnx -o report.json",
       .python_note = "It raises if it finds an error; the exception has the `report`.",
       .takes_broken_models = true});
}

}  // namespace graftwork::commands
