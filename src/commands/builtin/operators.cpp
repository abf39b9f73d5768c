#include <fmt/format.h>
#include <fmt/ranges.h>

#include "commands/registry.h"
#include "graftwork/convert/convert.h"

namespace graftwork::commands {
namespace {

void add_families(const std::string& title, const std::vector<SupportedFamily>& families,
                  Report& report) {
  for (const std::string& line : {std::string(), "## " + title, std::string(),
                                  std::string("| Family | Members |"), std::string("|---|---|")}) {
    report.text.line(line);
  }
  for (const auto& [name, members] : families) {
    report.document[lower_case(title)][name] = members;
    report.text.line(fmt::format("| {} | {} |", name, fmt::join(members, ", ")));
  }
}

class OperatorsCommand final : public Command {
 public:
  Options options() override { return {}; }

  Outcome run(const Context& /*context*/, const Options& /*given*/) override {
    Report report;
    report.text.line("# Supported operators");
    report.text.line();
    report.text.line(
        "`graftwork operators` prints this page. [Converting](convert.md) gives the limits.");
    add_families("TensorFlow", supported_operators(), report);
    add_families("Keras", supported_layers(), report);
    return {std::move(report)};
  }
};

}  // namespace

void register_operators(Registry& registry) {
  registry.add<OperatorsCommand>(
      {.name = "operators",
       .summary = "List the TensorFlow operators and Keras layers that convert takes",
       .example = "graftwork operators --json"});
}

}  // namespace graftwork::commands
