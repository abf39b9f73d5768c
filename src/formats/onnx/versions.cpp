#include "internal/formats/onnx/versions.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "formats/onnx/schema_access.h"
#include "graftwork/formats/onnx/inference.h"

namespace graftwork {
namespace {

// The newest that ONNX Runtime 1.18 loads, which is the oldest runtime that we load.
constexpr int64_t kLowestOpset = 21;
constexpr int64_t kLowestFormatVersion = 10;

// From this opset on, each revision of an operator has been read and sorted.
constexpr int kFirstSortedOpset = 26;
constexpr int kLastSortedOpset = 29;

// Their revisions changed a result. The others only added types, ranks or options.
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

/// What a revision allows that the earlier schema's ports and attributes do not rule out.
bool uses_new_freedom(const Node& node, const Inference& facts) {
  const ValueType& data = facts.fact(node.input(0)).type;
  if (node.is("Gemm")) {
    return data.shape && data.shape->size() != 2;
  }
  if (node.is("Mod")) {
    return kind_of(data.dtype) == DTypeKind::Float && node.attribute_or<int64_t>("fmod", 0) == 0;
  }
  // The older kernels take a reduction that they do not know for none.
  const Attribute* const reduction = node.attribute("reduction");
  return node.op.type.starts_with("Scatter") && reduction != nullptr &&
         (!reduction->reference.empty() ||
          node.attribute_or<std::string>("reduction", "") == "mean");
}

std::optional<Schema> schema_in(const Node& node, int64_t opset) {
  return Schema::find(node, std::array{Opset{.version = opset}});
}

bool means_the_same_in(const Schema& earlier, const Node& node, const Inference& facts) {
  return std::ranges::count(kRedefined, node.op.type) == 0 && earlier.find_fault(node).empty() &&
         !uses_new_freedom(node, facts);
}

/// A type that is not known passes: the runtime refuses it if it is wrong.
bool has_types_of(const Schema& earlier, const Node& node, const Inference& facts) {
  for (const Schema::Side side : {Schema::Side::Input, Schema::Side::Output}) {
    const auto ports = side == Schema::Side::Input ? node.inputs() : node.outputs();
    for (size_t slot = 0; slot < ports.size(); ++slot) {
      const ValueType& type = facts.fact(ports[slot]).type;
      if (type.dtype != DType::Undefined && type.other.empty() &&
          !earlier.allows(side, slot, type.dtype)) {
        return false;
      }
    }
  }
  return true;
}

int64_t oldest_opset_for(const Node& node, int64_t opset, const Inference& facts) {
  const std::optional<Schema> schema = schema_in(node, opset);
  if (!schema) {
    return opset;
  }
  const int revision = SchemaAccess::of(*schema).SinceVersion();
  if (revision < kFirstSortedOpset || revision > kLastSortedOpset) {
    return revision;
  }
  const std::optional<Schema> earlier = schema_in(node, revision - 1);
  return earlier && means_the_same_in(*earlier, node, facts) && has_types_of(*earlier, node, facts)
             ? oldest_opset_for(node, revision - 1, facts)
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

int64_t newest_known_opset() { return kLastSortedOpset; }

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

bool relies_on_recent_revision(const Node& node, std::span<const Opset> opsets,
                               const Inference& facts) {
  if (!is_default_domain(node.op.domain) ||
      find_opset_version(opsets, "").value_or(0) < kFirstSortedOpset) {
    return false;
  }
  const std::optional<Schema> earlier = schema_in(node, kFirstSortedOpset - 1);
  return earlier && earlier != Schema::find(node, opsets) &&
         !means_the_same_in(*earlier, node, facts);
}

bool lower_versions(Model& model) {
  Inference facts(model);
  if (find_opset_version(model.opsets, "").value_or(0) >= kFirstSortedOpset) {
    facts.run();
  }
  int64_t needed = kLowestOpset;
  for (const auto& [graph, opsets] : bodies_of(model)) {
    const int64_t opset = find_opset_version(*opsets, "").value_or(0);
    for (const Node& node : graph->nodes()) {
      if (opset > needed && is_default_domain(node.op.domain)) {
        needed = std::max(needed, oldest_opset_for(node, opset, facts));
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
