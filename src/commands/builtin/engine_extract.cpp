#include <fmt/format.h>

#include "commands/input.h"
#include "commands/registry.h"
#include "graftwork/engine/extract.h"

namespace graftwork::commands {
namespace {

class EngineExtractCommand final : public Command {
 public:
  Options options() override {
    return concatenated(
        input_.options(),
        {option::path("-o,--output", "Where to write segment-0, segment-1 and so on", &folder_,
                      PathRole::Written)
             .shown_as("DIR")
             .required()});
  }

  Outcome run(const Context& context, const Options& /*given*/) override {
    const ExtractedEngines result = extract_engines(input_.load(), folder_, context.execution());
    Report report = input_.start_report();
    report.document["output"] = {{"path", folder_}};
    std::vector<Text::Row> rows;
    for (const auto& [name, bytes, node, source] : result.files) {
      report.document["engines"].push_back(
          {{"name", name}, {"bytes", bytes}, {"node", node}, {"source", source}});
      rows.push_back({name, format_bytes(bytes), source, node});
    }
    report.text.section(fmt::format("Wrote {} to {}:", count_of(rows.size(), "engine"), folder_),
                        rows, context.row_limit());
    report.warnings = result.warnings;
    return {std::move(report)};
  }

 private:
  ModelInput input_;
  std::string folder_;
};

}  // namespace

void register_engine_extract(Registry& registry) {
  registry.add<EngineExtractCommand>(
      {.name = "engine extract",
       .summary = "Write the engines of EPContext and TRTEngineOp nodes to files",
       .example = "graftwork engine extract compiled.onnx -o engines/"});
}

}  // namespace graftwork::commands
