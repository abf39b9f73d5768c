#include "surgery/raise_opset.h"

#include <algorithm>

#include "graftwork/formats/onnx/schema.h"

namespace graftwork::surgery {
namespace {

constexpr int64_t kFormatVersion = 10;

// Between opsets 13 and 22, every other change to an operator added types or options.

bool cannot_follow(const Node& node, int64_t from) {
  return (from < 20 && (node.is("DFT") || node.is("GridSample"))) ||
         (from < 21 && node.is("GroupNormalization")) ||
         (from < 14 && node.is("BatchNormalization") && node.outputs().size() > 1);
}

void rewrite(Node& node, int64_t from, NameSupply& names) {
  if (from < 16 && node.is("RoiAlign")) {
    node.set_attribute({.name = "coordinate_transformation_mode", .value = "output_half_pixel"});
  }
  if (from < 18 && node.is("Split") && node.input(1) == nullptr) {
    node.set_attribute({.name = "num_outputs", .value = int64_t{std::ssize(node.outputs())}});
  }
  if (from < 18 && node.op.type.starts_with("Reduce") && node.attribute("axes") != nullptr) {
    const Tensor axes = Tensor::from_integers(node.attribute_or<std::vector<int64_t>>("axes", {}));
    node.set_input(1, &node.graph().add_initializer(names.fresh("axes"), {.tensor = axes}));
    node.remove_attribute("axes");
  }
}

}  // namespace

bool raise_opset_for_bfloat16(Model& model, NameSupply& names) {
  const int64_t from = find_opset_version(model.opsets, "").value_or(kBFloat16Opset);
  std::vector<Node*> nodes;
  for (const Graph* const graph : graphs_within(*model.graph)) {
    for (Node& node : graph->nodes()) {
      if (is_default_domain(node.op.domain) && Schema::find(node, model.opsets)) {
        nodes.push_back(&node);
      }
    }
  }
  if (from >= kBFloat16Opset || !model.functions.empty() ||
      std::ranges::any_of(nodes, [&](const Node* node) { return cannot_follow(*node, from); })) {
    return false;
  }
  for (Node* const node : nodes) {
    rewrite(*node, from, names);
  }
  for (Opset& opset : model.opsets) {
    opset.version = is_default_domain(opset.domain) ? kBFloat16Opset : opset.version;
  }
  model.format_version = std::max(model.format_version, kFormatVersion);
  return true;
}

}  // namespace graftwork::surgery
