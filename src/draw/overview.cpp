#include "draw/overview.h"

#include <algorithm>
#include <unordered_map>

#include "draw/grouping.h"
#include "graftwork/graph/edit.h"

namespace graftwork::drawing {
namespace {

constexpr size_t kShortestRun = 5;

Sources sources_of_nodes(const std::vector<Placed>& nodes) {
  std::unordered_map<const Node*, size_t> indices;
  for (const Placed& placed : nodes) {
    indices.emplace(placed.node, indices.size());
  }
  Sources sources;
  for (const Placed& placed : nodes) {
    std::vector<size_t>& own = sources.emplace_back();
    const auto add = [&](const Node* source) {
      if (const auto found = indices.find(source); found != indices.end()) {
        own.push_back(found->second);
      }
    };
    const auto add_producer = [&](const Value* value) {
      add(value != nullptr ? value->producer() : nullptr);
    };
    std::ranges::for_each(placed.node->inputs(), add_producer);
    std::ranges::for_each(placed.node->control_inputs(), add);
    for (const Graph* const body : subgraphs_of(*placed.node)) {
      std::ranges::for_each(body->outputs(), add_producer);
    }
  }
  return sources;
}

/// Returns whether there was one.
bool drop_only_outer_frame(std::vector<Box>& boxes) {
  std::set<std::string> outermost;
  for (const Box& box : boxes) {
    if (!box.module.empty() || box.kind == BoxKind::Module) {
      outermost.insert(box.module.empty() ? "" : box.module.front());
    }
  }
  if (outermost.size() != 1 || outermost.contains("")) {
    return false;
  }
  for (Box& box : boxes) {
    box.module.erase(box.module.begin(), box.module.begin() + (box.module.empty() ? 0 : 1));
  }
  return true;
}

}  // namespace

std::vector<Seat> seat_nodes(const std::vector<Placed>& nodes, uint64_t depth,
                             const std::function<bool(const Node&)>& is_plumbing) {
  std::map<std::vector<std::string>, size_t> paths;
  const auto key_of = [&](std::vector<std::string> path) {
    path.resize(std::min<size_t>(path.size(), depth));
    return paths.emplace(std::move(path), paths.size()).first->second;
  };
  std::vector<size_t> keys;
  for (const Placed& placed : nodes) {
    keys.push_back(placed.module.size() < depth || placed.is_focus ? kAlone
                                                                   : key_of(placed.module));
  }
  const bool has_modules = !paths.empty();
  const Grouping modules = group_without_cycles(sources_of_nodes(nodes), keys);

  // The runs are found second, so that none of them splits a module.
  std::vector<size_t> frames(modules.sources.size(), kAlone);
  for (size_t index = 0; has_modules && index < nodes.size(); ++index) {
    const Placed& placed = nodes[index];
    if (keys[index] == kAlone && !placed.is_focus && is_plumbing(*placed.node)) {
      frames[modules.group_of[index]] = key_of(placed.module);
    }
  }
  const Grouping runs = group_without_cycles(modules.sources, frames);
  std::vector<size_t> lengths(runs.sources.size());
  for (const size_t run : runs.group_of) {
    ++lengths[run];
  }
  std::vector<Seat> seats;
  for (size_t index = 0; index < nodes.size(); ++index) {
    const size_t group = modules.group_of[index];
    if (const size_t run = runs.group_of[group]; lengths[run] >= kShortestRun) {
      seats.push_back({BoxKind::Run, modules.sources.size() + run});
    } else {
      seats.push_back({keys[index] == kAlone ? BoxKind::Operator : BoxKind::Module, group});
    }
  }
  return seats;
}

void tighten_frames(Scene& scene) {
  while (drop_only_outer_frame(scene.boxes)) {
  }
  Sources sources(scene.boxes.size());
  for (const Edge& edge : scene.edges) {
    sources[edge.to].push_back(edge.from);
  }
  for (size_t level = 0;; ++level) {
    std::map<std::pair<size_t, std::string>, size_t> frames;
    std::vector<size_t> keys;
    for (const Box& box : scene.boxes) {
      const size_t outer = box.visits.empty() ? 0 : box.visits.back();
      keys.push_back(
          level < box.module.size()
              ? frames.emplace(std::pair(outer, box.module[level]), frames.size()).first->second
              : kAlone);
    }
    if (frames.empty()) {
      return;
    }
    const Grouping visits = group_without_cycles(sources, keys);
    for (size_t index = 0; index < keys.size(); ++index) {
      if (keys[index] != kAlone) {
        scene.boxes[index].visits.push_back(visits.group_of[index]);
      }
    }
  }
}

}  // namespace graftwork::drawing
