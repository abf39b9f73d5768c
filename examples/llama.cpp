// Builds Llama from a Hugging Face checkpoint: llama CHECKPOINT_DIR OUT.onnx [DTYPE [PLUGIN...]]

#include <algorithm>
#include <numbers>

#include "language_model.h"

namespace {

using namespace graftwork;
using namespace graftwork::layers;
using Config = nlohmann::json;

struct Heads {
  int64_t queries = 0;
  int64_t keys = 0;
  int64_t size = 0;
};

/// Llama 3 slows the long waves down, keeps the short ones, and blends those between.
double llama3_frequency(double frequency, const Config& scaling) {
  const double low = scaling.at("low_freq_factor");
  const double high = scaling.at("high_freq_factor");
  const double context = scaling.at("original_max_position_embeddings");
  const double turns = context * frequency / (2 * std::numbers::pi);
  const double kept = std::clamp((turns - low) / (high - low), 0.0, 1.0);
  return frequency * (kept + (1 - kept) / scaling.at("factor").get<double>());
}

std::vector<double> frequencies_for(int64_t head_size, const Config& config) {
  const Config scaling =
      config.value("rope_scaling", config.value("rope_parameters", Config::object()));
  const std::string kind = scaling.value("rope_type", scaling.value("type", "default"));
  std::vector<double> frequencies = rotary_frequencies(
      head_size, config.value("rope_theta", scaling.value("rope_theta", 10000.0)));
  for (double& frequency : frequencies) {
    if (kind == "llama3") {
      frequency = llama3_frequency(frequency, scaling);
    } else if (kind == "linear") {
      frequency /= scaling.at("factor").get<double>();
    } else if (kind != "default") {
      throw Error(ErrorCode::Unsupported, "this example has no rope scaling '" + kind + "'");
    }
  }
  return frequencies;
}

Variable self_attention(const Variable& x, const Variable& mask, const RotaryTable& table,
                        const Heads& heads, const Config& config) {
  const auto scope = x.network().module("self_attn");
  const LinearOptions options = {.has_bias = config.value("attention_bias", false)};
  const Variable query =
      rotary_embedding(linear(x, "q_proj", heads.queries * heads.size, options), table);
  const Variable key =
      rotary_embedding(linear(x, "k_proj", heads.keys * heads.size, options), table);
  const Variable value = linear(x, "v_proj", heads.keys * heads.size, options);
  const Variable mixed =
      attention(query, key, value, {.heads = heads.queries, .key_heads = heads.keys, .mask = mask});
  return linear(mixed, "o_proj", x.size(-1), options);
}

Variable feed_forward(const Variable& x, const Config& config) {
  const auto scope = x.network().module("mlp");
  const LinearOptions options = {.has_bias = config.value("mlp_bias", false)};
  const int64_t hidden = config.at("intermediate_size");
  const Variable gate = example::activate(linear(x, "gate_proj", hidden, options),
                                          config.value("hidden_act", "silu"));
  return linear(gate * linear(x, "up_proj", hidden, options), "down_proj", x.size(-1), options);
}

Variable decoder(const Variable& tokens, const Config& config) {
  Network network = tokens.network();
  const auto scope = network.module("model");
  const int64_t width = config.at("hidden_size");
  const float epsilon = config.value("rms_norm_eps", 1e-6F);
  Heads heads = {.queries = config.at("num_attention_heads")};
  heads.keys = config.value("num_key_value_heads", heads.queries);
  heads.size = config.value("head_dim", width / std::max<int64_t>(heads.queries, 1));

  const Variable places = positions(tokens);
  const Variable mask = causal_mask(places, places, network.default_dtype());
  const RotaryTable table =
      rotary_table(places, frequencies_for(heads.size, config), network.default_dtype());
  Variable x = embedding(tokens, "embed_tokens", config.at("vocab_size"), width);
  for (int64_t layer = 0; layer < config.at("num_hidden_layers").get<int64_t>(); ++layer) {
    const auto block = network.module("layers/" + std::to_string(layer));
    x = x + self_attention(rms_norm(x, "input_layernorm", epsilon), mask, table, heads, config);
    x = x + feed_forward(rms_norm(x, "post_attention_layernorm", epsilon), config);
  }
  return rms_norm(x, "norm", epsilon);
}

Variable llama(const Variable& tokens, const example::Source& source) {
  const bool is_tied = source.config.value("tie_word_embeddings", false);
  return linear(decoder(tokens, source.config), "lm_head", source.config.at("vocab_size"),
                {.has_bias = false, .weight_key = is_tied ? "model.embed_tokens.weight" : ""});
}

}  // namespace

int main(int argc, char** argv) {
  return example::convert({argv, argv + argc}, "llama", "max_position_embeddings", llama);
}
