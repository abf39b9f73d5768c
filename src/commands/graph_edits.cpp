#include "commands/graph_edits.h"

#include <fmt/format.h>

#include "commands/entries.h"
#include "commands/spelling.h"
#include "commands/verdicts.h"
#include "graftwork/formats/tensorflow/save.h"
#include "graftwork/freeze/freeze.h"
#include "graftwork/graph/copy.h"
#include "graftwork/surgery/constant_inputs.h"

namespace graftwork::commands {

Option GraphEdits::inputs_option() {
  return option::ports("--inputs", "Tensors of a TensorFlow graph to become inputs", &inputs);
}

Options GraphEdits::output_options() {
  return {
      option::names("--outputs,--onnx-outputs,--tf-outputs",
                    "The tensors to take as outputs, or `mark all`", &outputs)
          .not_empty(),
      option::names("--exclude-outputs,--onnx-exclude-outputs", "Outputs to leave out", &excluded)};
}

Option GraphEdits::tensorboard_option() {
  return option::path("--save-tensorboard", "Also write the TensorFlow graph for TensorBoard",
                      &tensorboard_folder, PathRole::Written)
      .shown_as("DIR");
}

Options GraphEdits::all_options() {
  return concatenated(
      Options{inputs_option(),
              option::flag("--freeze-graph", "Freeze a TensorFlow model first", &freezes),
              option::path("--save-pb", "Also save the TensorFlow graph, as .pb or .pbtxt",
                           &graph_path, PathRole::Written),
              tensorboard_option()},
      output_options());
}

void GraphEdits::refuse_tensorflow_options() const {
  for (const auto& [is_given, keyword] : {std::pair(!inputs.empty(), "inputs"),
                                          {freezes, "freeze_graph"},
                                          {!graph_path.empty(), "save_pb"},
                                          {!tensorboard_folder.empty(), "save_tensorboard"}}) {
    if (is_given) {
      throw misuse(mention(keyword) + " applies only to TensorFlow models");
    }
  }
}

void GraphEdits::cut(Model& model) const {
  if (model.dialect == Dialect::TensorFlow) {
    cut_graph(model, {inputs.resolve(model), outputs, excluded});
  } else {
    refuse_tensorflow_options();
  }
}

void GraphEdits::freeze_if_asked(Model& model, Report& report) const {
  if (!freezes && constants.empty()) {
    return;
  }
  const FreezeReport result = freeze(model);
  report.document["frozen"] = {{"variables", result.variables},
                               {"variable_bytes", result.variable_bytes},
                               {"nodes_before", result.nodes_before},
                               {"nodes_after", result.nodes_after},
                               {"inlined_calls", result.inlined_calls},
                               {"folded_nodes", result.folded_nodes},
                               {"folded_branches", result.folded_branches},
                               {"removed_updates", result.removed_updates}};
  report.text.line(fmt::format("Froze {} ({}); {} became {}",
                               count_of(result.variables, "variable"),
                               format_bytes(result.variable_bytes),
                               count_of(result.nodes_before, "node"), result.nodes_after));
  if (result.removed_updates != 0) {
    report.text.line(fmt::format("Removed {} of moving statistics or unused seeds",
                                 count_of(result.removed_updates, "update")));
  }
  report.warn(result.warnings);
}

void GraphEdits::save_if_asked(const Model& model, const Context& context, Report& report) const {
  if (!graph_path.empty()) {
    const GraphDefReport saved = save_graph_def(model, graph_path, {context.execution()});
    report_written("graph_file", graph_path, saved.bytes, report);
  }
  if (!tensorboard_folder.empty()) {
    const std::string path = save_tensorboard(model, tensorboard_folder, context.execution());
    report_written("tensorboard", path, report);
  }
}

Outcome GraphEdits::write_graph(Model model, const std::string& output, const RunSettings& runs,
                                const Context& context, Report report) const {
  const VerifyOptions verifying = runs.for_verifying(context);
  const TensorMap values = constants.load();
  cut(model);
  add_placeholders(model, values);
  const Model original = runs.verifies ? copy_model(model) : Model();
  const TensorMap fed = make_placeholders_constant(model, values);
  freeze_if_asked(model, report);
  report_constant_inputs(fed, model, report);
  report_interface(model, context.row_limit(), report);
  const auto check = [&](const Model& written) {
    if (runs.verifies) {
      report_verified(verify_constant_inputs(original, written, fed, verifying), context.verbose,
                      report);
    }
    save_if_asked(model, context, report);
  };
  if (output.empty()) {
    check(model);
    return {.report = std::move(report), .model = std::move(model)};
  }
  GraphDefOptions options = {context.execution()};
  if (runs.verifies || saves()) {
    options.before_commit = check;
  }
  const GraphDefReport saved = save_graph_def(model, output, options);
  report_written("output", output, saved.bytes, report);
  report.warn(saved.warnings);
  return {std::move(report)};
}

}  // namespace graftwork::commands
