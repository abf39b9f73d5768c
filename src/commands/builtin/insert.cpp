#include <fmt/format.h>

#include "commands/registry.h"
#include "graftwork/surgery/insert.h"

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
        option::names("--inputs", "The tensors that it reads", &options_.inputs),
        option::names("--outputs",
                      "The tensors that it produces; one that it also reads is passed through it",
                      &options_.outputs)
            .not_empty()
            .required(),
        option::attributes("--attrs", "Such as axis=1, alpha=0.5, mode=edge or perm=[1,0]",
                           &options_.attributes)};
  }

  Report apply(Model& model, const StepContext& /*context*/) override {
    const InsertReport result = insert_node(model, options_);
    Report report = {
        .document = {{"node_outputs", result.outputs}, {"removed_nodes", result.removed_nodes}}};
    report.text.line(fmt::format("Inserted {}, and removed {}", result.node,
                                 count_of(result.removed_nodes, "node")));
    return report;
  }

 private:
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
