#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "graftwork/draw/draw.h"
#include "graftwork/weights/sparsity.h"
#include "internal/formats/onnx/notes.h"

// What is to be drawn, apart from any format.
namespace graftwork::drawing {

enum class BoxKind : uint8_t { Port, Operator, Plugin, Module, Run };

inline constexpr size_t kHost = SIZE_MAX;

struct Box {
  BoxKind kind = BoxKind::Operator;
  std::string name;
  std::string title;
  std::vector<std::string> details;
  std::vector<std::string> module;  ///< The clusters around it, the outermost first.
  std::vector<size_t> visits;  ///< For each of those, a number that its other frames lack. Or none.
  std::vector<std::string> members;  ///< The names of its nodes and of their tensors.
  uint64_t node_count = 0;
  uint64_t weight_bytes = 0;
  bool has_two_four = false;
  bool has_stripped = false;
  bool is_focus = false;

  // Of its quantized layers:
  std::set<std::string> precisions;
  std::optional<double> error;  ///< The largest.

  /// Those of its nodes, with `kHost` for none. Empty unless segments are drawn.
  std::set<size_t> segments;

  bool is_group() const { return kind == BoxKind::Module || kind == BoxKind::Run; }
};

struct Edge {
  size_t from = 0;
  size_t to = 0;
  std::vector<std::string> labels;  ///< One for each type of tensor that passes.
};

struct WeightRow {
  SparsityReport::Weight weight;
  bool is_stripped = false;
  std::optional<size_t> box;
  PrecisionNote note;  ///< Of the layer that it leads to.
};

struct Scene {
  std::string title;
  std::vector<Box> boxes;
  std::vector<Edge> edges;
  std::vector<WeightRow> weights;
  std::vector<std::string> warnings;
};

/// With a `box_limit` and no depth among the options, it takes the greatest depth within the limit.
Scene compose_scene(const Model& model, const DrawOptions& options,
                    std::optional<size_t> box_limit);

std::string to_dot(const Scene& scene);

std::string to_html(const Scene& scene, const std::string& svg);

}  // namespace graftwork::drawing
