#include <fmt/format.h>

#include "commands/entries.h"
#include "commands/options/constants.h"
#include "commands/registry.h"
#include "commands/run_settings.h"
#include "graftwork/surgery/constant_inputs.h"
#include "graftwork/surgery/fold.h"

namespace graftwork::commands {
namespace {

Report report_fold(const FoldReport& result, size_t row_limit) {
  Report report;
  auto& [document, text, warnings] = report;
  text.line(
      fmt::format("Folded {} to {}", count_of(result.nodes_before, "node"), result.nodes_after));
  document["nodes_before"] = result.nodes_before;
  document["nodes_after"] = result.nodes_after;
  std::vector<Text::Row> rows;
  const auto add = [&](const char* key, uint64_t count, const char* what) {
    report.document["folded"][key] = count;
    if (count != 0) {
      rows.push_back({what, std::to_string(count)});
    }
  };
  add("constants", result.constants, "constant nodes");
  add("shapes", result.shapes, "shape computations");
  add("branches", result.branches, "Ifs with a constant condition");
  add("identities", result.identities, "nodes that change nothing");
  add("affine", result.affine, "nodes fused into Conv and Gemm");
  add("dead_nodes", result.dead_nodes, "unused nodes");
  add("duplicates", result.duplicates, "duplicate constants");
  text.table(std::exchange(rows, {}));

  document["left"] = Json::array();
  for (const auto& [node, reason] : result.left) {
    document["left"].push_back({{"node", node}, {"reason", reason}});
    rows.push_back({node, reason});
  }
  text.section(fmt::format("Left {}:", count_of(rows.size(), "node")), rows, row_limit);
  warnings = result.warnings;
  return report;
}

/// `fold` does everything; `sanitize` is Polygraphy's form, which does what its options ask for.
class FoldStep final : public Step {
 public:
  explicit FoldStep(bool does_everything) : does_everything_(does_everything) {}

  Options options() override {
    const std::string usual = does_everything_ ? " (always done)" : "";
    return {option::shapes("--override-input-shapes,--override-inputs",
                           "New shapes for inputs; a word or -1 is a free size",
                           &options_.input_shapes),
            option::constant_inputs(&constant_inputs_),
            option::names("--outputs", "The tensors to be the outputs, or `mark all`",
                          &options_.outputs)
                .not_empty(),
            option::names("--exclude-outputs", "Outputs to drop", &options_.exclude_outputs),
            option::size("--fold-size-threshold",
                         "Fold results up to this size, even if the file grows, and none above it",
                         &options_.size_limit),
            option::flag("--no-fold-shapes", "Leave arithmetic on shapes alone", &no_shapes_),
            option::flag("--fold-constants", "Fold constants and shapes" + usual, &constants_),
            option::flag("--cleanup", "Remove unused nodes" + usual, &cleanup_),
            option::flag("--toposort", "Sort the nodes (always done)", &toposort_),
            always_run_option(&options_.types.always_run)};
  }

  bool uses_inputs() const override {
    return options_.types.always_run || !options_.outputs.empty() || !options_.input_shapes.empty();
  }

  bool skips_load_check() const override {
    return options_.input_shapes.empty() && options_.outputs.empty() && constant_inputs_.empty();
  }

  void prepare(const StepContext& context) override {
    options_.constants = does_everything_ || constants_;
    options_.dead_nodes = does_everything_ || cleanup_;
    options_.identities = options_.duplicates = options_.affine = does_everything_;
    options_.shapes = !no_shapes_;
    if (!options_.constants && (no_shapes_ || options_.size_limit)) {
      throw misuse(
          "the option `no_fold_shapes` and the option `fold_size_threshold` need the option "
          "`fold_constants`");
    }
    options_.constant_inputs = constant_inputs_.load();
    options_.types.runtime = context.runtime;
    options_.types.inputs = context.inputs;
    options_.execution = context.execution();
  }

  Report apply(Model& model, const StepContext& context) override {
    const FoldReport result = fold(model, options_);
    fed_ = result.constant_inputs;
    Report report = report_fold(result, context.row_limit());
    report_freed_batch(result.freed_batch, report);
    report_constant_inputs(fed_, model, report);
    return report;
  }

  VerifyReport verify(const Model& original, const Model& result,
                      const VerifyOptions& options) const override {
    return verify_constant_inputs(original, result, fed_, options);
  }

 private:
  bool does_everything_;
  FoldOptions options_;
  Constants constant_inputs_;
  TensorMap fed_;
  bool no_shapes_ = false;
  bool constants_ = false;
  bool cleanup_ = false;
  bool toposort_ = false;
};

}  // namespace

void register_fold(Registry& registry) {
  const StepTraits traits = {.keeps_results = true, .needs_load_check = true};
  registry.add_step<FoldStep>(
      {.name = "fold",
       .summary = "Fold constants, shapes and batch norms, and remove what is not needed",
       .example = "graftwork fold model.onnx -o folded.onnx --verify"},
      traits, /*does_everything=*/true);
  registry.add_step<FoldStep>(
      {.name = "sanitize",
       .summary = "As fold, but only what the flags ask for",
       .example = "graftwork sanitize model.onnx -o folded.onnx --fold-constants",
       .polygraphy_spelling = "surgeon sanitize"},
      traits, /*does_everything=*/false);
}

}  // namespace graftwork::commands
