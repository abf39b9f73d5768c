#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "graftwork/formats/onnx/inference.h"
#include "graftwork/surgery/cast.h"

namespace graftwork::surgery {

/// What an input that is float32 now must be afterwards.
enum class Want : uint8_t { Float32, Half, Either };

struct NodePrecision {
  std::vector<Want> inputs;
  std::vector<bool> half_outputs;
};

struct PrecisionPlan {
  /// A node that is not here stays as it is, in float32.
  std::unordered_map<const Node*, NodePrecision> nodes;

  /// The nodes that compute in float32 and go on doing so, in order, and why.
  std::vector<std::pair<const Node*, std::string>> kept;

  /// Whether a node is kept only because the model's opset does not define it for the type.
  bool is_held_by_opset = false;

  std::vector<std::string> unmatched_patterns;
};

PrecisionPlan plan_precision(const Model& model, const Inference& types,
                             const CastOptions& options);

}  // namespace graftwork::surgery
