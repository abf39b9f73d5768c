#include <fmt/format.h>

#include "cli/model_io.h"
#include "cli/partition_flags.h"
#include "graftwork/draw/draw.h"
#include "graftwork/graph/copy.h"

namespace graftwork::cli {
namespace {

class DrawCommand final : public ReadingCommand {
 public:
  using ReadingCommand::ReadingCommand;

  Description describe() const override {
    return {"draw", "Draw a model as DOT, as a picture, or as a page to search",
            "graftwork draw model.onnx -o model.dot --depth 2"};
  }

  std::vector<Argument> arguments() override {
    return concatenated(
        ReadingCommand::arguments(),
        {{"-o,--output", "FILE", "A .dot file or, with Graphviz, .svg, .png, .pdf or .html",
          &output_, /*required=*/true},
         {"--depth", "N", "Draw each module N levels down as one box", &depth_},
         {"--around", "NODE", "Draw only what is near this node or tensor", &options_.around},
         {"--radius", "N", "How many steps are near (default: 3)", &options_.radius},
         {"--graphviz", "PROGRAM", "Graphviz's layout program (default: dot)", &options_.graphviz},
         {"--segments", "", "Colour the segments that `partition` finds", &shows_segments_},
         console().threads_argument()},
        partition_.arguments());
  }

  void run() override {
    options_.depth = depth_ == kNotGiven ? std::nullopt : std::optional(depth_);
    options_.execution = console().execution();
    Model model = load_any_version();
    if (shows_segments_ || partition_.are_given()) {
      Model inlined = copy_model(model);
      options_.segments = partition(inlined, partition_.options()).segments_by_tensor();
    }
    const DrawReport result = draw(model, output_, options_);
    Text text;
    text.line(fmt::format("Wrote {} ({} boxes, {} edges)", output_, result.boxes, result.edges));
    console().report({{"input", input()},
                      {"output", {{"path", output_}}},
                      {"boxes", result.boxes},
                      {"edges", result.edges}},
                     text, result.warnings);
  }

 private:
  bool reads_tensorflow() const override { return true; }

  DrawOptions options_;
  PartitionFlags partition_;
  bool shows_segments_ = false;
  std::string output_;
  uint64_t depth_ = kNotGiven;
};

}  // namespace

std::unique_ptr<Command> make_draw_command(Console& console) {
  return std::make_unique<DrawCommand>(console);
}

}  // namespace graftwork::cli
