#include <fmt/format.h>

#include "cli/running.h"
#include "graftwork/surgery/fold.h"

namespace graftwork::cli {
namespace {

void report_fold(const FoldReport& result, size_t row_limit, Report& report) {
  auto& [document, text, warnings] = report;
  text.line(
      fmt::format("Folded {} to {}", count_of(result.nodes_before, "node"), result.nodes_after));
  document["nodes_before"] = result.nodes_before;
  document["nodes_after"] = result.nodes_after;
  std::vector<Text::Row> rows;
  const auto add = [&](const char* key, uint64_t count, const char* what) {
    document["folded"][key] = count;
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
}

/// `fold` does everything; `sanitize` is Polygraphy's form, which does what its flags ask for.
class FoldCommand final : public VerifiedCommand {
 public:
  FoldCommand(Console& console, bool does_everything)
      : VerifiedCommand(console), does_everything_(does_everything) {}

  Description describe() const override {
    if (does_everything_) {
      return {"fold", "Fold constants, shapes and batch norms, and remove what is not needed",
              "graftwork fold model.onnx -o folded.onnx --verify"};
    }
    return {"sanitize",
            "As fold, but only what the flags ask for",
            "graftwork sanitize model.onnx -o folded.onnx --fold-constants",
            {"surgeon", "sanitize"}};
  }

  std::vector<Argument> arguments() override {
    const std::string usual = does_everything_ ? " (always done)" : "";
    return concatenated(
        VerifiedCommand::arguments(),
        {{"--override-input-shapes,--override-inputs", "NAME:[SIZE,...]",
          "New shapes for inputs; a word or -1 is a free size", &shapes_},
         {"--outputs", "NAME", "The tensors to be the outputs, or `mark all`", &options_.outputs},
         {"--exclude-outputs", "NAME", "Outputs to drop", &options_.exclude_outputs},
         {"--fold-size-threshold", "SIZE",
          "Fold results up to this size, even if the file grows, and none above it", &size_limit_},
         {"--no-fold-shapes", "", "Leave arithmetic on shapes alone", &no_shapes_},
         {"--fold-constants", "", "Fold constants and shapes" + usual, &constants_},
         {"--cleanup", "", "Remove unused nodes" + usual, &cleanup_},
         {"--toposort", "", "Sort the nodes (always done)", &toposort_},
         fallback_argument()});
  }

 private:
  bool may_run_for_types() const override { return !options_.outputs.empty(); }

  void change(Model& model, Report& report) override {
    options_.constants = does_everything_ || constants_;
    options_.dead_nodes = does_everything_ || cleanup_;
    options_.identities = options_.duplicates = options_.affine = does_everything_;
    options_.shapes = !no_shapes_;
    if (!options_.constants && (no_shapes_ || !size_limit_.empty())) {
      throw Error(ErrorCode::InvalidArgument,
                  "--no-fold-shapes and --fold-size-threshold need --fold-constants");
    }
    if (!size_limit_.empty()) {
      options_.size_limit = parse_bytes(size_limit_);
    }
    options_.input_shapes = parse_named_shapes(shapes_);
    options_.types = type_search();
    options_.execution = console().execution();
    report_fold(fold(model, options_), console().row_limit(), report);
    if (!shapes_.empty() || !options_.outputs.empty()) {
      check_loading(model, report);
    }
  }

  bool does_everything_;
  FoldOptions options_;
  Words shapes_;
  std::string size_limit_;
  bool no_shapes_ = false;
  bool constants_ = false;
  bool cleanup_ = false;
  bool toposort_ = false;
};

}  // namespace

std::unique_ptr<Command> make_fold_command(Console& console) {
  return std::make_unique<FoldCommand>(console, true);
}

std::unique_ptr<Command> make_sanitize_command(Console& console) {
  return std::make_unique<FoldCommand>(console, false);
}

}  // namespace graftwork::cli
