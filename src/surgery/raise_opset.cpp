#include "surgery/raise_opset.h"

#include <algorithm>

#include "internal/formats/onnx/schema.h"

namespace graftwork::surgery {
namespace {

constexpr int64_t kOldestOpset = 11;

// From opset 11 to 22, every change to an operator that is not named here added types or options.

bool is_softmax(const Node& node) {
  return node.is("Softmax") || node.is("LogSoftmax") || node.is("Hardmax");
}

bool cannot_follow(const Node& node, int64_t from, const Inference& types) {
  if (from < 13 && is_softmax(node)) {
    // It used to act on all the axes from that one on.
    const auto axis = node.attribute_or<int64_t>("axis", 1);
    const auto& shape = types.fact(node.input(0)).type.shape;
    return axis != -1 && (!shape || axis + 1 != std::ssize(*shape));
  }
  const auto mode = node.attribute_or<std::string>("coordinate_transformation_mode", "");
  return mode == "tf_half_pixel_for_nn" ||
         (from < 14 && node.is("BatchNormalization") && node.outputs().size() > 1) ||
         (from < 20 && (node.is("DFT") || node.is("GridSample"))) ||
         (from < 21 && node.is("GroupNormalization"));
}

void move_to_second_input(Node& node, const std::string& attribute, NameSupply& names) {
  if (node.attribute(attribute) != nullptr) {
    const auto list = Tensor::from_integers(node.attribute_or<std::vector<int64_t>>(attribute, {}));
    node.set_input(1, &node.graph().add_initializer(names.fresh(attribute), {.tensor = list}));
    node.remove_attribute(attribute);
  }
}

void rewrite(Node& node, int64_t from, NameSupply& names) {
  if (node.is("Squeeze") || node.is("Unsqueeze") || node.op.type.starts_with("Reduce")) {
    move_to_second_input(node, "axes", names);
  } else if (node.is("Split")) {
    move_to_second_input(node, "split", names);
    if (from < 18 && node.input(1) == nullptr) {
      node.set_attribute({.name = "num_outputs", .value = int64_t{std::ssize(node.outputs())}});
    }
  } else if (node.is("Dropout")) {
    node.remove_attribute("ratio");  // Without a training mode it has no effect.
  } else if (from < 13 && is_softmax(node)) {
    node.set_attribute({.name = "axis", .value = int64_t{-1}});
  } else if (from < 16 && node.is("RoiAlign")) {
    node.set_attribute({.name = "coordinate_transformation_mode", .value = "output_half_pixel"});
  }
}

}  // namespace

bool raise_opset_for_bfloat16(Model& model, const Inference& types, NameSupply& names) {
  const int64_t from = find_opset_version(model.opsets, "").value_or(kBFloat16Opset);
  std::vector<Node*> nodes;
  for (const Graph* const graph : graphs_within(*model.graph)) {
    for (Node& node : graph->nodes()) {
      if (is_default_domain(node.op.domain) && Schema::find(node, model.opsets)) {
        nodes.push_back(&node);
      }
    }
  }
  const auto holds_back = [&](const Node* node) { return cannot_follow(*node, from, types); };
  if (from < kOldestOpset || from >= kBFloat16Opset || !model.functions.empty() ||
      std::ranges::any_of(nodes, holds_back)) {
    return false;
  }
  for (Node* const node : nodes) {
    rewrite(*node, from, names);
  }
  for (Opset& opset : model.opsets) {
    opset.version = is_default_domain(opset.domain) ? kBFloat16Opset : opset.version;
  }
  model.format_version = std::max(model.format_version, format_version_for(kBFloat16Opset));
  return true;
}

}  // namespace graftwork::surgery
