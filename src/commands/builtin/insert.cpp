#include <fmt/format.h>

#include <algorithm>

#include "commands/options/constants.h"
#include "commands/registry.h"
#include "graftwork/surgery/insert.h"
#include "internal/base/text.h"

namespace graftwork::commands {
namespace {

class InsertStep final : public Step {
 public:
  Options options() override {
    return {
        option::text("--op", "The node's operator", &options_.op.type).shown_as("TYPE").required(),
        option::text("--domain", "The operator's domain (default: ONNX's own)", &options_.op.domain)
            .may_be_empty(),
        option::text("--name", "The node's name", &options_.name),
        option::operands("--inputs", "The tensors that it reads, or constants: 0.5, [1,2], a.npy",
                         &inputs_),
        option::names("--outputs",
                      "The tensors that it produces; one that it also reads is passed through it",
                      &options_.outputs)
            .not_empty()
            .required(),
        option::attributes("--attrs", "Such as axis=1, alpha=0.5, mode=edge or perm=[1,0]",
                           &options_.attributes)};
  }

  Report apply(Model& model, const StepContext& /*context*/) override {
    options_.inputs = inputs_.resolve(model);
    const InsertReport result = insert_node(model, options_);
    Report report = {
        .document = {{"node_outputs", result.outputs}, {"removed_nodes", result.removed_nodes}},
        .warnings = warn_of_numeric_names()};
    report.text.line(fmt::format("Inserted {}, and removed {}", result.node,
                                 count_of(result.removed_nodes, "node")));
    return report;
  }

 private:
  /// Old exports number their tensors, so `x 255` may not mean what it seems to.
  Names warn_of_numeric_names() const {
    Names warnings;
    const auto is_number = [](const NodeInput& operand) {
      const auto* const name = std::get_if<std::string>(&operand);
      return name != nullptr && to_number<int64_t>(*name);
    };
    for (const NodeInput& operand : options_.inputs) {
      if (options_.inputs.size() > 1 && is_number(operand) &&
          std::ranges::count(options_.outputs, std::get<std::string>(operand)) == 0) {
        warnings.push_back(fmt::format(
            "'{0}' is taken for the model's tensor of that name; write {0}.0 for the number",
            std::get<std::string>(operand)));
      }
    }
    return warnings;
  }

  Operands inputs_;
  InsertOptions options_;
};

}  // namespace

void register_insert(Registry& registry) {
  registry.add_step<InsertStep>(
      {.name = "insert",
       .summary = "Add a node, between two tensors or in place of the nodes there",
       .example = "graftwork insert model.onnx -o new.onnx --op LeakyRelu --inputs y --outputs y "
                  "--attrs alpha=0.1",
       .polygraphy_spelling = "surgeon insert"},
      {.needs_load_check = true});
}

}  // namespace graftwork::commands
