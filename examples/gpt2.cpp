// Builds GPT-2 from a Hugging Face checkpoint: gpt2 CHECKPOINT_DIR OUT.onnx [DTYPE [PLUGIN...]]

#include <cmath>

#include "language_model.h"

namespace {

using namespace graftwork;
using namespace graftwork::layers;
using Config = nlohmann::json;

// GPT-2 stores its matrices as [in, out].
const LinearOptions kProjection = {.is_transposed = true};

Variable self_attention(const Variable& x, const Variable& mask, int64_t layer,
                        const Config& config) {
  const auto scope = x.network().module("attn");
  const int64_t width = x.size(-1);
  const int64_t heads = config.at("n_head");
  float scale = 1;
  if (config.value("scale_attn_weights", true)) {
    scale /= std::sqrt(static_cast<float>(width) / static_cast<float>(heads));
  }
  if (config.value("scale_attn_by_inverse_layer_idx", false)) {
    scale /= static_cast<float>(layer + 1);
  }
  const std::vector<Variable> parts =
      split(linear(x, "c_attn", 3 * width, kProjection), -1, {width, width, width});
  const Variable mixed =
      attention(parts[0], parts[1], parts[2], {.heads = heads, .mask = mask, .scale = scale});
  return linear(mixed, "c_proj", width, kProjection);
}

Variable feed_forward(const Variable& x, const Config& config) {
  const auto scope = x.network().module("mlp");
  const Variable hidden = linear(x, "c_fc", config.value("n_inner", 4 * x.size(-1)), kProjection);
  return linear(example::activate(hidden, config.value("activation_function", "gelu_new")),
                "c_proj", x.size(-1), kProjection);
}

Variable transformer(const Variable& tokens, const Config& config) {
  Network network = tokens.network();
  const int64_t width = config.at("n_embd");
  const float epsilon = config.value("layer_norm_epsilon", 1e-5F);
  const Variable places = positions(tokens);
  const Variable mask = causal_mask(places, places, network.default_dtype());
  Variable x = embedding(tokens, "wte", config.at("vocab_size"), width);
  x = x + embedding(places, "wpe", config.at("n_positions"), width);
  for (int64_t layer = 0; layer < config.at("n_layer").get<int64_t>(); ++layer) {
    const auto scope = network.module("h/" + std::to_string(layer));
    x = x + self_attention(layer_norm(x, "ln_1", epsilon), mask, layer, config);
    x = x + feed_forward(layer_norm(x, "ln_2", epsilon), config);
  }
  return layer_norm(x, "ln_f", epsilon);
}

Variable gpt2(const Variable& tokens, const example::Source& source) {
  // The first checkpoints were saved without the module around the transformer.
  const bool is_wrapped = has_prefix(source.tensors, "transformer.");
  Variable hidden;
  if (is_wrapped) {
    const auto scope = tokens.network().module("transformer");
    hidden = transformer(tokens, source.config);
  } else {
    hidden = transformer(tokens, source.config);
  }
  LinearOptions head = {.has_bias = false};
  if (source.config.value("tie_word_embeddings", true)) {
    head.weight_key = is_wrapped ? "transformer.wte.weight" : "wte.weight";
  }
  return linear(hidden, "lm_head", source.config.at("vocab_size"), head);
}

}  // namespace

int main(int argc, char** argv) {
  return example::convert({argv, argv + argc}, "gpt2", "n_positions", gpt2);
}
