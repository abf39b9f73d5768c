#pragma once

#include <set>
#include <unordered_set>

#include "quantization/recipe.h"

namespace graftwork::quantization {

/// Where values are quantized around the convolutions, besides at their inputs.
struct Placement {
  /// ONNX Runtime has an integer kernel for a node only if its result is quantized too. Every
  /// reader gets these values rounded.
  std::unordered_set<const Value*> results;

  /// The inputs of other nodes that are rounded, by their slots.
  std::map<const Node*, std::vector<size_t>> inputs;

  /// The Relu and Clip nodes between a quantized node and its result.
  std::unordered_set<const Node*> activations;

  /// All that need a range, in the order of the graph.
  std::vector<const Value*> values;
};

Placement place_quantizers(const Model& model, const Inference& facts, const Recipe& recipe,
                           std::span<const Weight* const> weights);

}  // namespace graftwork::quantization
