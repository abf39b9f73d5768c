#include "graftwork/draw/draw.h"

#include <fmt/format.h>

#include "draw/scene.h"
#include "internal/base/child_process.h"
#include "internal/base/output_file.h"
#include "internal/base/text.h"
#include "internal/graph/guards.h"

namespace graftwork {
namespace {

constexpr size_t kBoxesForQuickLayout = 800;
constexpr size_t kMostBoxes = 10'000;

std::string render(const drawing::Scene& scene, const std::string& format,
                   const std::string& program) {
  if (scene.boxes.size() > kMostBoxes) {
    throw Error(ErrorCode::LimitExceeded,
                fmt::format("Graphviz would take hours for {} boxes; write .dot, or give the "
                            "option `depth` or the option `around`",
                            scene.boxes.size()));
  }
  try {
    return run_filter({program, "-q", "-T" + format}, drawing::to_dot(scene));
  } catch (const Error& error) {
    if (error.code() != ErrorCode::NotFound) {
      throw;
    }
    throw Error(ErrorCode::NotFound,
                "is missing; install Graphviz (apt or conda install graphviz), or write .dot, "
                "which needs none",
                program);
  }
}

}  // namespace

DrawReport draw(const Model& model, const std::filesystem::path& path, const DrawOptions& options) {
  const std::string extension = lower_case_extension(path);
  const bool is_dot = extension == ".dot" || extension == ".gv";
  if (!is_dot && extension != ".svg" && extension != ".png" && extension != ".pdf" &&
      extension != ".html") {
    throw Error(ErrorCode::InvalidArgument, "the name must end in .dot, .svg, .png, .pdf or .html",
                path);
  }
  if (options.depth == 0) {
    throw Error(ErrorCode::InvalidArgument, "the depth starts at 1");
  }
  require_not_an_input(path, model.origin);
  const drawing::Scene scene = drawing::compose_scene(
      model, options, is_dot ? std::nullopt : std::optional(kBoxesForQuickLayout));
  if (is_dot) {
    write_file(path, drawing::to_dot(scene));
  } else if (extension == ".html") {
    write_file(path, drawing::to_html(scene, render(scene, "svg", options.graphviz)));
  } else {
    write_file(path, render(scene, extension.substr(1), options.graphviz));
  }
  return {scene.boxes.size(), scene.edges.size(), scene.warnings};
}

}  // namespace graftwork
