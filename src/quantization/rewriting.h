#pragma once

#include "quantization/operands.h"

namespace graftwork::quantization {

struct Rewritten {
  Model model;
  std::map<const Weight*, Operands::Cost> costs;
};

/// A copy of the model with those weights quantized. It reads none of them. The nodes of the
/// `spared` ones are marked with their float type.
Rewritten rewrite_layers(const Model& model, const Inference& facts, const Recipe& recipe,
                         const Ranges& ranges, std::span<const Weight* const> weights,
                         std::span<const Weight* const> spared = {});

/// Moves each of those Mul nodes into the constants of the norm before it, if nothing else reads
/// that.
rewrite::Rule fold_into_norm(const std::unordered_set<const Node*>& multiplications);

}  // namespace graftwork::quantization
