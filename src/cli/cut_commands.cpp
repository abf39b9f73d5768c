#include <fmt/format.h>
#include <fmt/ranges.h>

#include "cli/running.h"
#include "graftwork/surgery/extract.h"
#include "graftwork/surgery/insert.h"

namespace graftwork::cli {
namespace {

class ExtractCommand final : public VerifiedCommand {
 public:
  using VerifiedCommand::VerifiedCommand;

  Description describe() const override {
    return {"extract",
            "Cut out the part of a model between some tensors",
            "graftwork extract model.onnx -o part.onnx --inputs x:auto:auto --outputs y:auto",
            {"surgeon", "extract"}};
  }

  std::vector<Argument> arguments() override {
    return concatenated(
        VerifiedCommand::arguments(),
        {{"--inputs", "NAME[:SHAPE:DTYPE]",
          "The new inputs (default: the model's); `auto` works a field out", &inputs_},
         {"--outputs", "NAME[:DTYPE]", "The new outputs (default: the model's)", &outputs_},
         fallback_argument()});
  }

 private:
  bool may_run_for_types() const override { return true; }

  void change(Model& model, Report& report) override {
    const ExtractReport result =
        extract(model, {parse_ports(inputs_, model), parse_ports(outputs_, model), type_search()});
    report.text.line(
        fmt::format("Kept {} of {}", result.nodes_after, count_of(result.nodes_before, "node")));
    report.document["nodes_before"] = result.nodes_before;
    report.document["nodes_after"] = result.nodes_after;
    report_interface(model, console().row_limit(), report);
    report.warnings = result.warnings;
    check_loading(model, report);
  }

  Words inputs_;
  Words outputs_;
};

class InsertCommand final : public WritingCommand {
 public:
  using WritingCommand::WritingCommand;

  Description describe() const override {
    return {"insert",
            "Add a node, between two tensors or in place of the nodes there",
            "graftwork insert model.onnx -o new.onnx --op LeakyRelu --inputs y --outputs y --attrs "
            "alpha=0.1",
            {"surgeon", "insert"}};
  }

  std::vector<Argument> arguments() override {
    return concatenated(
        WritingCommand::arguments(),
        {{"--op", "TYPE", "The node's operator", &options_.op.type, /*required=*/true},
         {"--domain", "NAME", "The operator's domain (default: ONNX's own)", &options_.op.domain},
         {"--name", "NAME", "The node's name", &options_.name},
         {"--inputs", "NAME", "The tensors that it reads", &options_.inputs},
         {"--outputs", "NAME",
          "The tensors that it produces; one that it also reads is passed through it",
          &options_.outputs, /*required=*/true},
         {"--attrs", "NAME=VALUE", "Such as axis=1, alpha=0.5, mode=edge or perm=[1,0]",
          &attributes_},
         runtime_.library_argument(),
         load_check_.argument()});
  }

 private:
  void change(Model& model, Report& report) override {
    options_.attributes = parse_attributes(attributes_);
    const InsertReport result = insert_node(model, options_);
    report.text.line(fmt::format("Inserted {}, and removed {}", result.node,
                                 count_of(result.removed_nodes, "node")));
    report.document["node_outputs"] = result.outputs;
    report.document["removed_nodes"] = result.removed_nodes;
    load_check_.run(model, {runtime_.runtime(console()), [this] { return load(); }}, report);
  }

  RunFlags runtime_;
  LoadCheckFlag load_check_;
  InsertOptions options_;
  Words attributes_;
};

}  // namespace

std::unique_ptr<Command> make_extract_command(Console& console) {
  return std::make_unique<ExtractCommand>(console);
}

std::unique_ptr<Command> make_insert_command(Console& console) {
  return std::make_unique<InsertCommand>(console);
}

}  // namespace graftwork::cli
