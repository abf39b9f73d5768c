#pragma once

#include "graftwork/network/layers.h"
#include "internal/quant/grid.h"
#include "language/decoder_weights.h"

namespace graftwork::language {

enum class Form : uint8_t {
  Fused,     ///< ONNX Runtime's own operators, wherever the sizes fit them.
  Standard,  ///< Standard operators, for any runtime.
  Uncached,  ///< Those from "input_ids" alone, with one initializer for each of the checkpoint's
             ///< tensors.
};

struct GraphOptions {
  Form form = Form::Standard;
  DType dtype = DType::Float32;
  bool keeps_stored_types = false;  ///< Whether a Cast widens the matrices, as the model is loaded.
  bool has_head = true;             ///< Otherwise the output is the last hidden states.
  bool will_be_quantized = false;
  std::optional<quant::Grid> expert_grid;  ///< For `Fused`.
  std::vector<std::string> plugins;
  std::vector<ProfileSpec> profiles;
};

struct DecoderGraph {
  Model model;
  bool shares_cache = false;  ///< Whether past and present may be one buffer.
  uint64_t quantized_expert_layers = 0;
};

/// It joins some of the weights. Throws on a tensor that is missing, misshapen or left unused.
DecoderGraph build_decoder(const DecoderSpec& spec, DecoderWeights& weights,
                           const GraphOptions& options);

}  // namespace graftwork::language
