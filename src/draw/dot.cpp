#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "draw/scene.h"
#include "internal/base/text.h"

namespace graftwork::drawing {
namespace {

constexpr size_t kLongestLine = 60;
constexpr size_t kLongestTooltip = 1000;
constexpr size_t kMostLabels = 2;

// With more, Graphviz gets a limit on its passes, and leaves chains less straight.
constexpr size_t kBoxesForFullLayout = 200;

/// Text for a quoted string. Graphviz reads escapes and entities in those, so both are escaped.
std::string escaped(const std::string& text, size_t longest = kLongestLine) {
  const std::string shown =
      text.size() <= longest ? text : "..." + text.substr(text.size() - longest + 3);
  std::string result;
  for (const char letter : printable(shown)) {
    if (letter == '&') {
      result += "&amp;";
      continue;
    }
    result += letter == '"' || letter == '\\' ? std::string{'\\', letter} : std::string{letter};
  }
  return result;
}

struct Cluster {
  std::vector<size_t> boxes;
  std::map<std::pair<std::string, size_t>, Cluster> inner;  ///< By name and visit.
  size_t box_count = 0;                                     ///< Those of inner clusters too.
};

const char* colour_of(const Box& box) {
  if (box.kind == BoxKind::Port) {
    return "#e5e7eb";
  }
  if (box.segments.size() > 1) {
    return "#ffffff";
  }
  if (!box.segments.empty()) {
    constexpr std::array kColours = {"#bbf7d0", "#bfdbfe", "#fde68a",
                                     "#fbcfe8", "#a5f3fc", "#ddd6fe"};
    const size_t segment = *box.segments.begin();
    return segment == kHost ? "#d1d5db" : kColours.at(segment % kColours.size());
  }
  if (box.kind == BoxKind::Plugin) {
    return "#e9d5ff";
  }
  if (box.has_two_four) {
    return "#bbf7d0";
  }
  return box.weight_bytes != 0 ? "#dbeafe" : "#ffffff";
}

class DotWriter {
 public:
  explicit DotWriter(const Scene& scene) : scene_(&scene) {}

  std::string write() && {
    Cluster root;
    for (size_t index = 0; index < scene_->boxes.size(); ++index) {
      Cluster* cluster = &root;
      const Box& box = scene_->boxes[index];
      for (size_t level = 0; level < box.module.size(); ++level) {
        cluster = &cluster->inner[{box.module[level], box.visits.empty() ? 0 : box.visits[level]}];
        ++cluster->box_count;
      }
      cluster->boxes.push_back(index);
    }
    text_ = fmt::format("digraph \"{}\" {{\n", escaped(scene_->title));
    text_ +=
        "graph [fontname=Helvetica, fontsize=11, labeljust=l, nodesep=0.3, ranksep=0.25, "
        "newrank=true";
    text_ += scene_->boxes.size() > kBoxesForFullLayout ? ", nslimit=5];\n" : "];\n";
    text_ +=
        "node [fontname=Helvetica, fontsize=11, shape=box, height=0.3];\n"
        "edge [fontname=Helvetica, fontsize=9, color=\"#64748b\", fontcolor=\"#475569\", "
        "arrowsize=0.7];\n";
    write_contents(root, "");
    for (const Edge& edge : scene_->edges) {
      write_edge(edge);
    }
    return std::move(text_) + "}\n";
  }

 private:
  void write_edge(const Edge& edge) {
    std::string label;
    for (size_t index = 0; index < std::min(edge.labels.size(), kMostLabels); ++index) {
      label += (index == 0 ? " " : "\\n ") + escaped(edge.labels[index]);
    }
    if (edge.labels.size() > kMostLabels) {
      label += fmt::format("\\n and {} more", edge.labels.size() - kMostLabels);
    }
    // A heavy edge is kept short and straight, so that layers stand in a column and frames are
    // tight.
    const Box& from = scene_->boxes[edge.from];
    const Box& to = scene_->boxes[edge.to];
    const bool is_next = edge.to == edge.from + 1 && from.module == to.module && to.is_group();
    const auto shared_frames =
        std::ranges::mismatch(from.visits, to.visits).in1 - from.visits.begin();
    text_ += fmt::format("n{} -> n{} [label=\"{}\", weight={}];\n", edge.from, edge.to, label,
                         is_next ? 50 : 1 + (2 * shared_frames));
  }

  void write_box(size_t index, const std::string& caption) {
    const Box& box = scene_->boxes[index];
    std::string label =
        escaped(box.title) + (caption.empty() ? "" : "  (" + escaped(caption) + ")");
    for (const std::string& detail : box.details) {
      label += "\\n" + escaped(detail);
    }
    const char* const shape = box.is_group() ? ", shape=box3d" : "";
    text_ += fmt::format(
        "n{0} [id=n{0}, label=\"{1}\", tooltip=\"{2}\", fillcolor=\"{3}\", "
        "style=\"filled{4}{5}\"{6}{7}];\n",
        index, label, escaped(box.name, kLongestTooltip), colour_of(box),
        box.is_group() ? "" : ",rounded", box.has_stripped ? ",dashed" : "",
        box.kind == BoxKind::Port ? ", shape=ellipse" : shape,
        box.is_focus ? ", color=\"#dc2626\", penwidth=3" : "");
  }

  /// A frame around one box or one other frame would only take room, so its name moves inside.
  void write_contents(const Cluster& cluster, const std::string& caption) {
    for (const size_t index : cluster.boxes) {
      write_box(index, caption);
    }
    for (const auto& [key, inner] : cluster.inner) {
      const std::string& name = key.first;
      const std::string label = caption.empty() ? name : fmt::format("{}/{}", caption, name);
      if (inner.box_count == 1 || (inner.boxes.empty() && inner.inner.size() == 1)) {
        write_contents(inner, label);
        continue;
      }
      text_ += fmt::format(
          "subgraph cluster_{} {{\nlabel=\"{}\"; style=\"rounded,filled\"; color=\"#94a3b8\"; "
          "fillcolor=\"#64748b0d\";\n",
          cluster_count_++, escaped(label));
      write_contents(inner, "");
      text_ += "}\n";
    }
  }

  const Scene* scene_;
  std::string text_;
  size_t cluster_count_ = 0;
};

}  // namespace

std::string to_dot(const Scene& scene) { return DotWriter(scene).write(); }

}  // namespace graftwork::drawing
