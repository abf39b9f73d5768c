// Builds a small image classifier with random weights through the graph API, and saves it.

#include <cmath>
#include <iostream>

#include "graftwork/formats/onnx/save.h"
#include "graftwork/tensor/random.h"

namespace {

using namespace graftwork;

Value* add_weight(Graph& graph, const std::string& name, const Shape& shape) {
  const Tensor tensor = random_tensor(DType::Float32, shape, {.radius = 0.1}, /*seed=*/1, name);
  return &graph.add_initializer(name, {.tensor = tensor});
}

Value* add_layer(Graph& graph, const std::string& op, const std::vector<Value*>& inputs,
                 const std::string& output) {
  return graph.append({.type = op}, inputs, {output}).outputs().front();
}

Value* add_conv(Graph& graph, const std::string& name, Value* input, int64_t in, int64_t out) {
  Value* const weight = add_weight(graph, name + ".weight", {out, in, 3, 3});
  Value* const bias = add_weight(graph, name + ".bias", {out});
  Value* const conv = add_layer(graph, "Conv", {input, weight, bias}, name);
  return add_layer(graph, "Relu", {conv}, name + ".relu");
}

Model make_classifier() {
  Model model = {.format_version = 8, .opsets = {{.version = 17}}, .producer_name = "graftwork"};
  Graph& graph = *model.graph;
  graph.name = "demo";
  Value* value = &graph.add_input("image", ValueType::tensor(DType::Float32, {1, 3, 32, 32}));
  value = add_conv(graph, "conv1", value, 3, 64);
  value = add_conv(graph, "conv2", value, 64, 256);
  value = add_layer(graph, "GlobalAveragePool", {value}, "pooled");
  value = add_layer(graph, "Flatten", {value}, "features");
  value = add_layer(
      graph, "Gemm",
      {value, add_weight(graph, "fc.weight", {256, 10}), add_weight(graph, "fc.bias", {10})},
      "logits");
  graph.add_output(*value, ValueType::tensor(DType::Float32, {1, 10}));
  return model;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "usage: make_demo_model OUTPUT.onnx\n";
    return 2;
  }
  try {
    save_onnx(make_classifier(), argv[1]);
  } catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << '\n';
    return 1;
  }
  return 0;
}
