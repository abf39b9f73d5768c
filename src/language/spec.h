#pragma once

#include "graftwork/formats/safetensors/checkpoint.h"
#include "language/rope.h"

namespace graftwork::language {

enum class Activation : uint8_t { Silu, Gelu, GeluTanh, Relu };

/// The modules of a checkpoint. One that a family lacks has no name.
struct ModuleNames {
  std::string root = "model";
  std::string tokens = "embed_tokens";
  std::string positions;
  std::string layers = "layers";
  std::string last_norm = "norm";

  // In a layer:
  std::string norm_before_attention = "input_layernorm";
  std::string norm_after_attention;
  std::string norm_before_mlp = "post_attention_layernorm";
  std::string norm_after_mlp;
  std::string attention = "self_attn";
  std::string joined_qkv;  ///< Otherwise q_proj, k_proj and v_proj.
  std::string attention_output = "o_proj";
  std::string gate = "gate_proj";
  std::string up = "up_proj";
  std::string joined_gate_up;
  std::string down = "down_proj";
};

struct LayerSpec {
  int64_t window = 0;  ///< How many keys a query sees, its own among them; 0 for all.
  std::optional<size_t> rope;
  double score_scale = 1;
  bool has_experts = false;
};

struct ExpertSpec {
  int64_t count = 0;
  int64_t chosen = 0;
  int64_t hidden = 0;
  bool normalizes = false;
};

enum class KeyNorm : uint8_t { None, EachHead, AllHeads };

/// A decoder, as Llama is unless its family says otherwise.
struct DecoderSpec {
  std::string family;
  ModuleNames names;
  int64_t vocabulary = 0;
  int64_t width = 0;
  int64_t hidden = 0;
  int64_t heads = 0;
  int64_t key_heads = 0;
  int64_t head_size = 0;
  int64_t context = 0;
  std::vector<LayerSpec> layers;
  std::vector<Rope> ropes;
  ExpertSpec experts;

  Activation activation = Activation::Silu;
  float epsilon = 1e-6F;
  bool has_layer_norms = false;  ///< In place of RMS norms.
  bool adds_one_to_gains = false;
  KeyNorm key_norm = KeyNorm::None;  ///< Of the queries too.
  bool has_qkv_bias = false;
  bool has_output_bias = false;
  bool has_mlp_bias = false;
  bool stores_inputs_first = false;  ///< Whether the layers' matrices are [in, out].
  bool is_tied = false;
  bool overflows_float16 = false;

  double embedding_factor = 1;
  double branch_factor = 1;
  double logit_divisor = 1;
  double score_cap = 0;
  double logit_cap = 0;

  std::vector<std::string> warnings;
};

/// Throws, naming it, on an unknown family or a setting that would change the arithmetic.
DecoderSpec read_spec(const Checkpoint& checkpoint);

}  // namespace graftwork::language
