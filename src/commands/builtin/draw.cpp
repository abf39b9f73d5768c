#include <fmt/format.h>

#include "commands/input.h"
#include "commands/partition_settings.h"
#include "commands/registry.h"
#include "graftwork/draw/draw.h"
#include "graftwork/graph/copy.h"

namespace graftwork::commands {
namespace {

class DrawCommand final : public Command {
 public:
  Options options() override {
    return concatenated(
        input_.options(),
        {option::path("-o,--output", "A .dot file or, with Graphviz, .svg, .png, .pdf or .html",
                      &output_, PathRole::Written)
             .required(),
         option::number("--depth", "Draw each module N levels down as one box", &options_.depth),
         option::text("--around", "Draw only what is near this node or tensor", &options_.around)
             .shown_as("NODE"),
         option::number("--radius", "How many steps are near (default: 3)", &options_.radius),
         option::path("--graphviz", "Graphviz's layout program (default: dot)", &options_.graphviz,
                      PathRole::Searched)
             .shown_as("PROGRAM"),
         option::flag("--segments", "Colour the segments that `partition` finds",
                      &shows_segments_)},
        Options{partition_.provider_option()}, partition_.options());
  }

  Outcome run(const Context& context, const Options& /*given*/) override {
    options_.execution = context.execution();
    const Model model = input_.load_any_version();
    if (shows_segments_ || partition_.minimum_size || !partition_.tables.empty() ||
        !partition_.provider.empty()) {
      Model inlined = copy_model(model);
      options_.segments = partition(inlined, partition_.load()).segments_by_tensor();
    }
    const DrawReport result = draw(model, output_, options_);
    Report report = input_.start_report();
    report.document.update(
        {{"output", {{"path", output_}}}, {"boxes", result.boxes}, {"edges", result.edges}});
    report.text.line(
        fmt::format("Wrote {} ({} boxes, {} edges)", output_, result.boxes, result.edges));
    report.warnings = result.warnings;
    return {std::move(report)};
  }

 private:
  ModelInput input_;
  std::string output_;
  DrawOptions options_;
  PartitionSettings partition_;
  bool shows_segments_ = false;
};

}  // namespace

void register_draw(Registry& registry) {
  registry.add<DrawCommand>({.name = "draw",
                             .summary = "Draw a model as DOT, as a picture, or as a page to search",
                             .example = "graftwork draw model.onnx -o model.dot --depth 2",
                             .takes_broken_models = true});
}

}  // namespace graftwork::commands
