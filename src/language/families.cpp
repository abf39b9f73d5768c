// Each family says how it differs from Llama. The defaults are those of transformers' classes.

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <map>
#include <ranges>

#include "internal/base/name_filter.h"
#include "internal/formats/safetensors/config_json.h"
#include "language/spec.h"

namespace graftwork::language {
namespace {

constexpr int64_t kMostLayers = 4096;

/// For training, for generating or for other tools.
constexpr const char* kHarmlessKeys =
    "re:(_.*|.*(_token_ids?|dropout|_pdrop|_version)|summary_.*|unsloth.*|transformers\\.js_config|"
    "architectures|auto_map|(torch_)?dtype|initializer_range|use_cache|cache_implementation|"
    "pretraining_tp|n_ctx|task_specific_params|id2label|label2id|is_llama_config|max_window_layers|"
    "router_aux_loss_coef|output_.*|return_dict|reorder_and_upcast_attn|gradient_checkpointing|"
    "quantization_config|tokenizer_class|sliding_window_pattern|no_rope_layer_interval)$";

/// Other families' or other code's. A checkpoint that has one was not trained as this family
/// computes.
constexpr const char* kArithmeticKeys =
    "re:(.*(rope|rotary|alibi|softcap|clip_qkv|qk_norm|qk_layernorm|_multiplier|bidirectional|"
    "cross_attention|chunk_attention|attention_chunk).*|sliding_window|logits?_scal.*)$";

struct Reader {
  Settings config;
  DecoderSpec spec;

  struct Defaults {
    int64_t context = 2048;
    int64_t key_heads = 0;
    int64_t head_size = 0;
    double epsilon = 1e-6;
    bool is_tied = false;
  };

  void read_sizes(const Defaults& usual) {
    spec.vocabulary = config.size("vocab_size");
    spec.width = config.size("hidden_size");
    spec.hidden = config.size("intermediate_size");
    spec.heads = config.size("num_attention_heads");
    const int64_t key_heads = config.get_or_none("num_key_value_heads", usual.key_heads);
    spec.key_heads = config.size("num_key_value_heads", key_heads != 0 ? key_heads : spec.heads);
    spec.head_size =
        config.size("head_dim", usual.head_size != 0 ? usual.head_size : spec.width / spec.heads);
    spec.context = config.size("max_position_embeddings", usual.context);
    spec.epsilon = static_cast<float>(config.get("rms_norm_eps", usual.epsilon));
    spec.is_tied = config.get("tie_word_embeddings", usual.is_tied);
    add_layers("num_hidden_layers");
    if (spec.heads % spec.key_heads != 0) {
      throw config.fault("num_key_value_heads", "does not divide the number of heads");
    }
  }

  void add_layers(const char* key) {
    if (config.size(key) > kMostLayers) {
      throw config.fault(key, fmt::format("is over {}", kMostLayers));
    }
    spec.layers.assign(config.size(key),
                       {.score_scale = 1 / std::sqrt(static_cast<double>(spec.head_size))});
  }

  void read_activation(const char* key = "hidden_act", const char* usual = "silu") {
    const std::map<std::string, Activation> known = {
        {"silu", Activation::Silu},          {"swish", Activation::Silu},
        {"gelu", Activation::Gelu},          {"gelu_new", Activation::GeluTanh},
        {"gelu_fast", Activation::GeluTanh}, {"gelu_pytorch_tanh", Activation::GeluTanh},
        {"relu", Activation::Relu}};
    const auto name = config.get<std::string>(key, usual);
    if (!known.contains(name)) {
      throw config.fault(key, fmt::format("is '{}', and none of {}", name,
                                          fmt::join(std::views::keys(known), ", ")));
    }
    spec.activation = known.at(name);
  }

  void read_attention_bias() {
    spec.has_qkv_bias = spec.has_output_bias = config.get("attention_bias", false);
  }

  void read_key_norms() {
    config.raw("use_qk_norm");  // Qwen3 has them whatever that says.
    spec.key_norm = KeyNorm::EachHead;
  }

  RopeDefaults rope_defaults(const char* theta_key, double theta) {
    if (config.get("partial_rotary_factor", 1.0) != 1 && spec.family != "phi3") {
      throw config.fault("partial_rotary_factor", "is not 1, and this family rotates whole heads");
    }
    return {config.get(theta_key, theta), spec.head_size, spec.context,
            config.find<int64_t>("original_max_position_embeddings")};
  }

  /// transformers 4 writes the first key, and 5 the second.
  void read_one_rope(const RopeDefaults& defaults) {
    const bool is_old = !config.raw("rope_scaling").empty();
    Settings newer = config.object("rope_parameters");
    spec.ropes = {read_rope(is_old ? config.object("rope_scaling") : std::move(newer), defaults)};
    std::ranges::for_each(spec.layers, [](LayerSpec& layer) { layer.rope = 0; });
  }

  void read_as_llama(const Defaults& usual, double theta = 10000) {
    read_sizes(usual);
    read_activation();
    read_one_rope(rope_defaults("rope_theta", theta));
  }

  /// `layer_types` decides where the config has it, and otherwise `slides`.
  void read_windows(int64_t window, const std::function<bool(int64_t)>& slides) {
    const auto types = config.get<std::vector<std::string>>("layer_types", {});
    if (window < 0 || (!types.empty() && types.size() != spec.layers.size())) {
      throw config.fault(window < 0 ? "sliding_window" : "layer_types", "does not fit the layers");
    }
    for (size_t index = 0; index < spec.layers.size(); ++index) {
      const bool is_listed = !types.empty() && types[index] == "sliding_attention";
      if (!types.empty() && (is_listed ? window == 0 : types[index] != "full_attention")) {
        throw config.fault("layer_types",
                           fmt::format("has '{}', for which it gives no window", types[index]));
      }
      const bool has_window = types.empty() ? slides(static_cast<int64_t>(index)) : is_listed;
      spec.layers[index].window = has_window ? window : 0;
    }
  }

  /// For a family that knows no `layer_types`.
  void read_one_window(int64_t window) {
    read_windows(window, [](int64_t /*layer*/) { return true; });
    if (std::ranges::count(spec.layers, window, &LayerSpec::window) != std::ssize(spec.layers)) {
      throw config.fault("layer_types", "differs from what transformers does with this family");
    }
  }

  int64_t window_if_used(int64_t usual) {
    const int64_t window = config.get_or_none("sliding_window", usual);
    return config.get("use_sliding_window", false) ? window : 0;
  }
};

void read_llama(Reader& reader) {
  reader.read_as_llama({});
  reader.read_attention_bias();
  reader.spec.has_mlp_bias = reader.config.get("mlp_bias", false);
  reader.read_one_window(0);
}

void read_mistral(Reader& reader) {
  reader.read_as_llama({.context = 131072, .key_heads = 8});
  reader.read_windows(reader.config.get_or_none<int64_t>("sliding_window", 4096),
                      [](int64_t /*layer*/) { return true; });
}

void read_qwen(Reader& reader, int64_t head_size) {
  reader.read_as_llama({.context = 32768, .key_heads = 32, .head_size = head_size});
  const auto first = reader.config.get<int64_t>("max_window_layers", 28);
  reader.read_windows(reader.window_if_used(4096), [&](int64_t layer) { return layer >= first; });
}

void read_qwen2(Reader& reader) {
  read_qwen(reader, 0);
  reader.spec.has_qkv_bias = true;
}

void read_qwen3(Reader& reader) {
  read_qwen(reader, 128);
  reader.read_attention_bias();
  reader.read_key_norms();
}

void read_qwen3_moe(Reader& reader) {
  auto& [config, spec] = reader;
  reader.read_as_llama({.context = 32768, .key_heads = 4});
  reader.read_attention_bias();
  reader.read_one_window(reader.window_if_used(4096));
  reader.read_key_norms();
  spec.experts = {config.get("num_local_experts", config.get<int64_t>("num_experts", 128)),
                  config.size("num_experts_per_tok", 8), config.size("moe_intermediate_size", 768),
                  config.get("norm_topk_prob", false)};
  if (spec.experts.count != 0 && spec.experts.chosen > spec.experts.count) {
    throw config.fault("num_experts_per_tok", "is more than there are experts");
  }
  const auto dense = config.get<std::vector<int64_t>>("mlp_only_layers", {});
  const int64_t step = config.size("decoder_sparse_step", 1);
  for (int64_t index = 0; LayerSpec& layer : spec.layers) {
    layer.has_experts =
        spec.experts.count > 0 && std::ranges::count(dense, index) == 0 && (index + 1) % step == 0;
    ++index;
  }
}

void read_gemma(Reader& reader, int64_t context, int64_t pattern, double score_cap,
                double logit_cap) {
  auto& [config, spec] = reader;
  reader.read_sizes({.context = context, .key_heads = 4, .head_size = 256, .is_tied = true});
  reader.read_activation("hidden_activation", "gelu_pytorch_tanh");
  config.raw("hidden_act");  // The first configs have both.
  config.raw("sliding_window_size");
  reader.read_attention_bias();
  reader.read_windows(config.get_or_none<int64_t>("sliding_window", 4096),
                      [&](int64_t layer) { return (layer + 1) % pattern != 0; });
  for (LayerSpec& layer : spec.layers) {
    layer.score_scale = 1 / std::sqrt(config.get("query_pre_attn_scalar", 256.0));
  }
  spec.names.norm_after_attention = "post_attention_layernorm";
  spec.names.norm_before_mlp = "pre_feedforward_layernorm";
  spec.names.norm_after_mlp = "post_feedforward_layernorm";
  spec.adds_one_to_gains = true;
  spec.embedding_factor = std::sqrt(static_cast<double>(spec.width));
  spec.score_cap = config.get_or_none("attn_logit_softcapping", score_cap);
  spec.logit_cap = config.get_or_none("final_logit_softcapping", logit_cap);
}

void read_gemma2(Reader& reader) {
  read_gemma(reader, 8192, 2, 50, 30);
  reader.read_one_rope(reader.rope_defaults("rope_theta", 10000));
}

void read_gemma3(Reader& reader) {
  auto& [config, spec] = reader;
  read_gemma(reader, 131072, config.size("sliding_window_pattern", 6), 0, 0);
  if (spec.score_cap != 0) {
    throw config.fault("attn_logit_softcapping",
                       "is set, which transformers passes over for Gemma 3");
  }
  spec.key_norm = KeyNorm::EachHead;
  spec.overflows_float16 = true;
  Settings both = config.object("rope_parameters");
  PythonJson full = both.raw("full_attention");
  if (const PythonJson& older = config.raw("rope_scaling"); older.is_object()) {
    full.update(older);
  }
  spec.ropes = {read_rope(Settings(full, "rope_parameters.full_attention."),
                          reader.rope_defaults("rope_theta", 1e6)),
                read_rope(both.object("sliding_attention"),
                          reader.rope_defaults("rope_local_base_freq", 1e4))};
  for (const std::string& key : both.unread()) {
    throw both.fault(key, "is neither full_attention nor sliding_attention");
  }
  std::ranges::for_each(spec.layers,
                        [](LayerSpec& layer) { layer.rope = layer.window != 0 ? 1 : 0; });
}

void read_phi3(Reader& reader) {
  auto& [config, spec] = reader;
  reader.read_sizes({.context = 4096, .epsilon = 1e-5});
  reader.read_activation();
  RopeDefaults rope = reader.rope_defaults("rope_theta", 10000);
  rope.original_context = rope.original_context.value_or(4096);
  rope.partial_factor = config.get("partial_rotary_factor", 1.0);
  rope.calls_long_rope_yarn = true;
  reader.read_one_rope(rope);
  reader.read_one_window(config.get<int64_t>("sliding_window", 0));
  spec.names.joined_qkv = "qkv_proj";
  spec.names.joined_gate_up = "gate_up_proj";
}

void read_smollm3(Reader& reader) {
  auto& [config, spec] = reader;
  reader.read_as_llama({.context = 32768, .key_heads = 4, .is_tied = true}, 2e6);
  reader.read_attention_bias();
  spec.has_mlp_bias = config.get("mlp_bias", false);
  const auto rotates = config.get<std::vector<int64_t>>("no_rope_layers", {});
  const auto interval = static_cast<size_t>(config.size("no_rope_layer_interval", 4));
  if (!rotates.empty() && rotates.size() < spec.layers.size()) {
    throw config.fault("no_rope_layers", "does not fit the layers");
  }
  for (size_t index = 0; index < spec.layers.size(); ++index) {
    if (rotates.empty() ? (index + 1) % interval == 0 : rotates[index] == 0) {
      spec.layers[index].rope.reset();
    }
  }
  reader.read_windows(reader.window_if_used(0),
                      [&](int64_t layer) { return !reader.spec.layers[layer].rope; });
}

void read_granite(Reader& reader) {
  auto& [config, spec] = reader;
  read_llama(reader);
  spec.embedding_factor = config.get("embedding_multiplier", 1.0);
  spec.branch_factor = config.get("residual_multiplier", 1.0);
  spec.logit_divisor = config.get("logits_scaling", 1.0);
  for (LayerSpec& layer : spec.layers) {
    layer.score_scale = config.get("attention_multiplier", 1.0);
  }
}

void read_olmo2(Reader& reader) {
  reader.read_as_llama({.epsilon = 1e-5});
  reader.read_attention_bias();
  reader.read_one_window(0);
  ModuleNames& names = reader.spec.names;
  names.norm_before_attention = names.norm_before_mlp = "";
  names.norm_after_attention = "post_attention_layernorm";
  names.norm_after_mlp = "post_feedforward_layernorm";
  reader.spec.key_norm = KeyNorm::AllHeads;
}

void read_gpt2(Reader& reader) {
  auto& [config, spec] = reader;
  spec.vocabulary = config.size("vocab_size", 50257);
  spec.width = config.size("n_embd", 768);
  spec.hidden = config.size("n_inner", 4 * spec.width);
  spec.heads = spec.key_heads = config.size("n_head", 12);
  spec.head_size = spec.width / spec.heads;
  spec.context = config.size("n_positions", 1024);
  spec.epsilon = config.get("layer_norm_epsilon", 1e-5F);
  spec.is_tied = config.get("tie_word_embeddings", true);
  reader.add_layers("n_layer");
  reader.read_activation("activation_function", "gelu_new");
  for (double number = 1; LayerSpec& layer : spec.layers) {
    layer.score_scale = config.get("scale_attn_weights", true) ? layer.score_scale : 1;
    layer.score_scale /= config.get("scale_attn_by_inverse_layer_idx", false) ? number++ : 1;
  }
  spec.names = {.root = "transformer",
                .tokens = "wte",
                .positions = "wpe",
                .layers = "h",
                .last_norm = "ln_f",
                .norm_before_attention = "ln_1",
                .norm_before_mlp = "ln_2",
                .attention = "attn",
                .joined_qkv = "c_attn",
                .attention_output = "c_proj",
                .gate = "",
                .up = "c_fc",
                .down = "c_proj"};
  spec.has_layer_norms = spec.stores_inputs_first = true;
  spec.has_qkv_bias = spec.has_output_bias = spec.has_mlp_bias = true;
}

}  // namespace

DecoderSpec read_spec(const Checkpoint& checkpoint) {
  if (!checkpoint.config) {
    throw Error(ErrorCode::NotFound,
                "has no config.json to say what model it is; give a Hugging Face folder",
                checkpoint.path);
  }
  const std::map<std::string, void (*)(Reader&)> families = {
      {"llama", read_llama},        {"mistral", read_mistral},     {"qwen2", read_qwen2},
      {"qwen3", read_qwen3},        {"qwen3_moe", read_qwen3_moe}, {"gemma2", read_gemma2},
      {"gemma3_text", read_gemma3}, {"phi3", read_phi3},           {"smollm3", read_smollm3},
      {"granite", read_granite},    {"olmo2", read_olmo2},         {"gpt2", read_gpt2}};
  Reader reader = {Settings(json_of(*checkpoint.config))};
  auto& [settings, spec] = reader;
  spec.family = settings.require<std::string>("model_type");
  if (!families.contains(spec.family)) {
    throw settings.fault("model_type",
                         fmt::format("is '{}', and none of the decoders {}", spec.family,
                                     fmt::join(std::views::keys(families), ", ")));
  }
  families.at(spec.family)(reader);
  for (const Rope& rope : spec.ropes) {
    spec.context = std::max(spec.context, rope.reach);
  }
  const NamePattern harmless(kHarmlessKeys);
  const NamePattern arithmetic(kArithmeticKeys);
  std::vector<std::string> unknown = settings.unread();
  std::erase_if(unknown, [&](const std::string& key) { return harmless.matches(key); });
  for (const std::string& key : unknown) {
    if (arithmetic.matches(key)) {
      throw settings.fault(key, fmt::format("would change the arithmetic, and {} has no such "
                                            "setting; remove it to compute what transformers does",
                                            spec.family));
    }
  }
  if (!unknown.empty()) {
    spec.warnings.push_back(
        fmt::format("{} has no use for the config's {}", spec.family, fmt::join(unknown, ", ")));
  }
  return std::move(reader.spec);
}

}  // namespace graftwork::language
