#include "runtime/random_nodes.h"

#include "internal/formats/onnx/schema.h"
#include "internal/formats/tensorflow/nodes.h"

namespace graftwork {
namespace {

bool may_drop_out(const Node& node, const Model& model) {
  if (!node.is("Dropout") || node.input(2) == nullptr) {
    return false;
  }
  const std::optional<Tensor> trains = fixed_tensor(*node.input(2), model);
  return !trains || !trains->is_readable() || trains->leading_numbers(1) != std::vector{0.0};
}

std::vector<Node*> random_nodes_of(const Model& model) {
  std::vector<Node*> nodes;
  for (const Graph* const graph : all_graphs(model)) {
    for (Node& node : graph->nodes()) {
      if (model.dialect == Dialect::Onnx ? is_random_generator(node) || may_drop_out(node, model)
                                         : tf::is_random(node)) {
        nodes.push_back(&node);
      }
    }
  }
  return nodes;
}

}  // namespace

bool draws_random_numbers(const Model& model) { return !random_nodes_of(model).empty(); }

void seed_random_nodes(const Model& model) {
  for (Node* const node : random_nodes_of(model)) {
    if (model.dialect == Dialect::TensorFlow) {
      if (node->attribute_or<int64_t>("seed", 0) == 0 &&
          node->attribute_or<int64_t>("seed2", 0) == 0) {
        node->set_attribute({.name = "seed", .value = int64_t{1}});
      }
    } else if (node->attribute("seed") == nullptr) {
      // The passes keep a node's name.
      const auto seed = static_cast<int64_t>(std::hash<std::string>()(node->name()) % 65536);
      node->add_attribute({.name = "seed",
                           .value = node->is("Dropout")
                                        ? AttributeValue(seed)
                                        : AttributeValue(static_cast<float>(seed))});
    }
  }
}

}  // namespace graftwork
