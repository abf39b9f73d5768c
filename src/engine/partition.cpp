#include "graftwork/engine/partition.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "engine/clusters.h"
#include "internal/analysis/cost.h"
#include "internal/analysis/shapes.h"
#include "internal/base/text.h"
#include "internal/graph/dependence.h"
#include "internal/target/functions.h"
#include "internal/target/support.h"

namespace graftwork {
namespace {

using engine::Clusters;
using Part = Partition::Part;

class Partitioner {
 public:
  Partitioner(const Model& model, const PartitionOptions& options)
      : graph_(model.graph.get()),
        options_(&options),
        facts_(infer_shapes(model)),
        support_(model, *facts_, options.table) {}

  Partition run() && {
    judge_nodes();
    Clusters clusters = make_clusters();
    clusters.join();
    form_parts(clusters);
    for (size_t index = 0; index < result_.parts.size(); ++index) {
      connect(index);
    }
    give_out_results();
    share_out_compute();
    return std::move(result_);
  }

 private:
  struct Vertex {
    Node* node;
    std::string obstacle;
    size_t part = 0;
  };

  void judge_nodes() {
    const std::unordered_set<const Node*> needed = nodes_behind(graph_->outputs());
    for (Node& node : graph_->nodes()) {
      positions_.emplace(&node, positions_.size());
      std::string obstacle = support_.find_obstacle(node);
      const auto is_constant = [&](const Value* value) { return support_.is_constant(value); };
      if (!needed.contains(&node)) {
        result_.left_out.push_back({&node, "no output needs it"});
      } else if (!obstacle.empty() || !std::ranges::all_of(node.outputs(), is_constant)) {
        indices_.emplace(&node, vertices_.size());
        vertices_.push_back({&node, std::move(obstacle)});
      }
    }
  }

  Clusters make_clusters() const {
    std::vector<bool> is_supported;
    std::vector<Clusters::Edge> edges;
    for (const Vertex& vertex : vertices_) {
      for (const Value* const value : values_read_by(*vertex.node)) {
        if (const auto source = indices_.find(value->producer()); source != indices_.end()) {
          edges.emplace_back(source->second, is_supported.size());
        }
      }
      is_supported.push_back(vertex.obstacle.empty());
    }
    return {std::move(is_supported), std::move(edges)};
  }

  /// The host's nodes between two segments are one part.
  Part& part_for(bool is_segment) {
    std::vector<Part>& parts = result_.parts;
    if (is_segment || parts.empty() || parts.back().is_segment) {
      const size_t number = is_segment ? segment_count_++ : parts.size() - segment_count_;
      parts.push_back({fmt::format("{}-{}", is_segment ? "segment" : "host", number), is_segment});
    }
    return parts.back();
  }

  void form_parts(Clusters& clusters) {
    std::vector<std::vector<size_t>> members(vertices_.size());
    for (size_t index = 0; index < vertices_.size(); ++index) {
      members[clusters.leader_of(index)].push_back(index);
    }
    for (const size_t leader : clusters.order()) {
      const uint64_t size = std::ranges::count_if(
          members[leader], [&](size_t index) { return !vertices_[index].node->is("Identity"); });
      const bool is_supported = vertices_[leader].obstacle.empty();
      Part& part = part_for(is_supported && size >= options_->minimum_segment_size);
      for (const size_t index : members[leader]) {
        Vertex& vertex = vertices_[index];
        vertex.part = result_.parts.size() - 1;
        part.nodes.push_back(vertex.node);
        if (!part.is_segment) {
          result_.left_out.push_back(
              {vertex.node,
               is_supported ? fmt::format("its segment would have only {}", count_of(size, "node"))
                            : vertex.obstacle});
        }
      }
      part.size += members[leader].size();
    }
    std::ranges::sort(result_.left_out, {},
                      [&](const Partition::LeftOut& entry) { return positions_.at(entry.node); });
  }

  void mark_output(Value* value, size_t part) {
    if (given_out_.insert(value).second) {
      result_.parts[part].outputs.push_back(value);
    }
  }

  /// Gives the part what it needs to have these values.
  void supply(std::vector<Value*> values, size_t index, std::unordered_set<const void*>& seen) {
    Part& part = result_.parts[index];
    for (size_t next = 0; next < values.size(); ++next) {
      Value* const value = values[next];
      Node* const producer = value->producer();
      const auto source = indices_.find(producer);
      if (source == indices_.end() && producer != nullptr) {
        if (seen.insert(producer).second) {
          part.nodes.push_back(producer);
          std::ranges::copy(values_read_by(*producer), std::back_inserter(values));
        }
      } else if (source != indices_.end() ? vertices_[source->second].part != index
                                          : !support_.is_constant(value)) {
        if (seen.insert(value).second) {
          part.inputs.push_back(value);
        }
        if (source != indices_.end()) {
          mark_output(value, vertices_[source->second].part);
        }
      }
    }
    std::ranges::sort(part.nodes, {}, [&](const Node* node) { return positions_.at(node); });
  }

  void connect(size_t index) {
    std::vector<Value*> read;
    for (const Node* const node : result_.parts[index].nodes) {
      std::ranges::copy(values_read_by(*node), std::back_inserter(read));
    }
    std::unordered_set<const void*> seen;
    supply(std::move(read), index, seen);
  }

  /// Outputs that are constants get a last part of the host's.
  void give_out_results() {
    std::vector<Value*> constants;
    for (Value* const output : graph_->outputs()) {
      if (const auto source = indices_.find(output->producer()); source != indices_.end()) {
        mark_output(output, vertices_[source->second].part);
      } else if (support_.is_constant(output)) {
        constants.push_back(output);
      }
    }
    if (constants.empty()) {
      return;
    }
    const Part& last = part_for(/*is_segment=*/false);
    std::unordered_set<const void*> seen(last.nodes.begin(), last.nodes.end());
    supply(constants, result_.parts.size() - 1, seen);
    for (Value* const constant : constants) {
      mark_output(constant, result_.parts.size() - 1);
    }
  }

  void share_out_compute() {
    std::vector<double> amounts(result_.parts.size());
    for (const Vertex& vertex : vertices_) {
      amounts[vertex.part] += count_multiply_adds(*vertex.node, *facts_);
      if (result_.uncounted == nullptr && !can_count_multiply_adds(*vertex.node, *facts_)) {
        result_.uncounted = vertex.node;
      }
    }
    const double total = std::accumulate(amounts.begin(), amounts.end(), 0.0);
    for (size_t index = 0; index < amounts.size(); ++index) {
      Part& part = result_.parts[index];
      if (part.size == 0 || part.size == vertices_.size()) {
        part.compute_share = part.size == 0 ? 0 : 1;
      } else if (result_.uncounted == nullptr) {
        part.compute_share =
            total > 0 ? amounts[index] / total
                      : static_cast<double>(part.size) / static_cast<double>(vertices_.size());
      }
    }
  }

  const Graph* graph_;
  const PartitionOptions* options_;
  std::unique_ptr<Inference> facts_;
  Support support_;
  std::unordered_map<const Node*, size_t> positions_;
  std::unordered_map<const Node*, size_t> indices_;
  std::vector<Vertex> vertices_;  ///< The needed nodes, less those that only prepare constants.
  std::unordered_set<const Value*> given_out_;
  size_t segment_count_ = 0;
  Partition result_;
};

}  // namespace

std::map<std::string, size_t> Partition::segments_by_tensor() const {
  std::map<std::string, size_t> segments;
  size_t number = 0;
  for (const Part& part : parts) {
    for (const Node* const node :
         std::span(part.nodes).first(part.is_segment ? part.nodes.size() : 0)) {
      for (const Value* const output : node->outputs()) {
        if (output != nullptr) {
          segments.emplace(output->name(), number);
        }
      }
    }
    number += part.is_segment ? 1 : 0;
  }
  return segments;
}

Partition partition(Model& model, const PartitionOptions& options) {
  if (model.dialect != Dialect::Onnx) {
    throw Error(ErrorCode::Unsupported, "is not an ONNX model; convert it first",
                model.origin.path());
  }
  sort_nodes(model);
  std::vector<std::string> warnings;
  resolve_functions(model, warnings);
  Partition result = Partitioner(model, options).run();
  result.warnings = std::move(warnings);
  return result;
}

}  // namespace graftwork
