#include "internal/formats/onnx/versions.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "formats/onnx/schema_access.h"

namespace graftwork {
namespace {

// The newest that ONNX Runtime 1.18 loads, which is the oldest runtime that we load.
constexpr int64_t kLowestOpset = 21;
constexpr int64_t kLowestFormatVersion = 10;

// From this opset on, each revision of an operator has been read and sorted.
constexpr int kFirstSortedOpset = 26;
constexpr int kLastSortedOpset = 29;

// The revisions that changed a result. The others only added types, ranks or options.
constexpr std::array kRedefined = {"BitShift", "HammingWindow", "MeanVarianceNormalization",
                                   "LinearAttention", "CausalConvWithState"};

struct Body {
  Graph* graph;
  const std::vector<Opset>* opsets;
};

/// Every graph, with the opsets that apply in it.
std::vector<Body> bodies_of(const Model& model) {
  std::vector<Body> bodies;
  const auto add = [&](Graph& root, const std::vector<Opset>& opsets) {
    for (Graph* const graph : graphs_within(root)) {
      bodies.push_back({graph, &opsets});
    }
  };
  add(*model.graph, model.opsets);
  for (const Function& function : model.functions) {
    add(*function.body, function.opsets);
  }
  return bodies;
}

Error newer_than_known(const std::string& what, int64_t version, int64_t newest) {
  return {ErrorCode::Unsupported,
          fmt::format("has {} {}, and Graftwork knows them up to {}; export the model for an "
                      "older one, or upgrade Graftwork",
                      what, version, newest)};
}

void require_known_opset(const Graph& graph, const Opset& opset) {
  const bool is_default = is_default_domain(opset.domain);
  const auto& ranges = onnx::OpSchemaRegistry::DomainToVersionRange::Instance().Map();
  const auto range = ranges.find(is_default ? "" : opset.domain);
  if (range == ranges.end() || opset.version <= range->second.second) {
    return;
  }
  bool is_used = is_default;
  for (const Node& node : graph.nodes()) {
    is_used = is_used || node.op.domain == opset.domain;
  }
  if (is_used) {
    throw newer_than_known(is_default ? "opset" : opset.domain + " opset", opset.version,
                           range->second.second);
  }
}

/// The older kernels take a reduction that they do not know for none.
bool may_scatter_means(const Node& node) {
  const Attribute* const reduction = node.attribute("reduction");
  return node.op.type.starts_with("Scatter") && reduction != nullptr &&
         node.attribute_or<std::string>("reduction", "mean") == "mean";
}

int64_t oldest_opset_for(const Node& node, int64_t opset) {
  const auto schema_in = [&](int64_t version) {
    return Schema::find(node, std::array{Opset{.version = version}});
  };
  const std::optional<Schema> schema = schema_in(opset);
  if (!schema) {
    return opset;
  }
  const int revision = SchemaAccess::of(*schema).SinceVersion();
  if (revision < kFirstSortedOpset || revision > kLastSortedOpset || may_scatter_means(node) ||
      std::ranges::count(kRedefined, node.op.type) != 0) {
    return revision;
  }
  const std::optional<Schema> earlier = schema_in(revision - 1);
  return earlier && earlier->find_fault(node).empty() ? oldest_opset_for(node, revision - 1)
                                                      : revision;
}

bool lower_opset(std::vector<Opset>& opsets, int64_t version) {
  bool is_changed = false;
  for (Opset& opset : opsets) {
    if (is_default_domain(opset.domain) && opset.version > version) {
      opset.version = version;
      is_changed = true;
    }
  }
  return is_changed;
}

}  // namespace

void require_known_versions(const Model& model) {
  if (model.dialect != Dialect::Onnx) {
    return;
  }
  try {
    for (const auto& [graph, opsets] : bodies_of(model)) {
      for (const Opset& opset : *opsets) {
        require_known_opset(*graph, opset);
      }
    }
    if (model.format_version > onnx::IR_VERSION) {
      throw newer_than_known("IR version", model.format_version, onnx::IR_VERSION);
    }
  } catch (const Error& error) {
    throw error.located(model.origin.path());
  }
}

bool lower_versions(Model& model) {
  int64_t needed = kLowestOpset;
  for (const auto& [graph, opsets] : bodies_of(model)) {
    const int64_t opset = find_opset_version(*opsets, "").value_or(0);
    for (const Node& node : graph->nodes()) {
      if (opset > needed && is_default_domain(node.op.domain)) {
        needed = std::max(needed, oldest_opset_for(node, opset));
      }
    }
  }
  bool is_changed = lower_opset(model.opsets, needed);
  for (Function& function : model.functions) {
    is_changed = lower_opset(function.opsets, needed) || is_changed;
  }
  const int64_t format_version = std::max(kLowestFormatVersion, format_version_for(needed));
  if (model.format_version > format_version && model.format_version <= onnx::IR_VERSION) {
    model.format_version = format_version;
    is_changed = true;
  }
  return is_changed;
}

}  // namespace graftwork
