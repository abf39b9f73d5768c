#pragma once

#include <optional>
#include <string>
#include <vector>

#include "graftwork/formats/safetensors/checkpoint.h"
#include "internal/quant/scheme.h"

// What config.json says of a model's types.
namespace graftwork::quant {

/// For the model and each one inside it. Every Linear is quantized but the `ignored`.
ModelConfig with_quantization(const ModelConfig& config, const Scheme& scheme,
                              const std::vector<std::string>& ignored, bool has_experts);

ModelConfig without_quantization(const ModelConfig& config);

/// The float type that a loader gives the weights.
std::optional<DType> declared_dtype(const std::optional<ModelConfig>& config);
ModelConfig with_dtype(const ModelConfig& config, DType dtype);

/// Throws, naming a tensor, if the config or the tensors show any quantization.
void require_unquantized(const Checkpoint& checkpoint);

}  // namespace graftwork::quant
