#include "language/blocks.h"

namespace graftwork::language {

using namespace layers;

namespace {

/// The sum of all branches so far. The latest is added when a norm reads it, as ONNX Runtime has
/// one operator for both.
class Residual {
 public:
  Residual(Modules& modules, Variable start) : modules_(&modules), sum_(std::move(start)) {}

  void add(const Variable& branch) {
    const double factor = modules_->spec->branch_factor;
    latest_ = factor != 1 ? branch * factor : branch;
  }

  Variable normalized(const std::string& name, bool is_last = false) {
    const Variable latest = std::exchange(latest_, {});
    if (!latest.is_given() || name.empty() || !modules_->is_fused() ||
        modules_->spec->has_layer_norms) {
      sum_ = latest.is_given() ? sum_ + latest : sum_;
      return modules_->norm(sum_, name);
    }
    const Modules::Scope scope(*modules_, name);
    Network& network = modules_->network;
    const ValueType type =
        tensor_type(sum_.dtype(), {"batch_size", "sequence_length", sum_.size(-1)});
    const Network::Variables outputs = network.add_foreign_layer(
        {"SkipSimplifiedLayerNormalization", kRuntimeDomain},
        {sum_, latest, network.parameter("weight", {sum_.size(-1)})},
        {{"epsilon", modules_->spec->epsilon}},
        is_last ? std::vector{type} : std::vector<ValueType>{type, {}, {}, type});
    sum_ = outputs.back();
    return outputs.front();
  }

 private:
  Modules* modules_;
  Variable sum_;
  Variable latest_;
};

Variable look_up(Modules& modules, const std::string& name, int64_t rows, const Variable& indices) {
  const Modules::Scope scope(modules, name);
  const DType dtype = modules.options->dtype;
  const Variable table =
      modules.stored_matrix(modules.key({"weight"}), {rows, modules.spec->width});
  // A quantized table gives wide rows by itself.
  const bool widens_first =
      modules.options->will_be_quantized && name == modules.spec->names.tokens;
  return cast(modules.network.op("Gather", {widens_first ? cast(table, dtype) : table, indices}),
              dtype);
}

Variable hidden_states(Modules& modules, SelfAttention& attention) {
  const DecoderSpec& spec = *modules.spec;
  const ModuleNames& names = spec.names;
  const Modules::Scope root(modules, names.root);
  Variable x = look_up(modules, names.tokens, spec.vocabulary, attention.checked_tokens());
  x = spec.embedding_factor != 1 ? x * spec.embedding_factor : x;
  if (!names.positions.empty()) {
    x = x + look_up(modules, names.positions, spec.context, attention.positions());
  }
  Residual residual(modules, x);
  for (int64_t index = 0; const LayerSpec& layer : spec.layers) {
    const Modules::Scope scope(modules, fmt::format("{}.{}", names.layers, index));
    const Variable mixed =
        attention.build(residual.normalized(names.norm_before_attention), index++);
    residual.add(modules.norm(mixed, names.norm_after_attention));
    const Variable fed = feed_forward(modules, residual.normalized(names.norm_before_mlp), layer);
    residual.add(modules.norm(fed, names.norm_after_mlp));
  }
  return residual.normalized(names.last_norm, true);
}

Variable logits_of(Modules& modules, const Variable& states) {
  const DecoderSpec& spec = *modules.spec;
  const Modules::Scope scope(modules, "lm_head");
  const std::string key =
      spec.is_tied ? key_of({spec.names.root, spec.names.tokens, "weight"}) : kHeadKey;
  Variable logits =
      modules.project(states, modules.stored_matrix(key, {spec.vocabulary, spec.width}), false);
  logits = spec.logit_divisor != 1 ? logits / spec.logit_divisor : logits;
  return spec.logit_cap != 0
             ? modules.network.op("Tanh", {logits / spec.logit_cap}) * spec.logit_cap
             : logits;
}

}  // namespace

DecoderGraph build_decoder(const DecoderSpec& spec, DecoderWeights& weights,
                           const GraphOptions& options) {
  Modules modules(spec, weights, options);
  Network& network = modules.network;
  const Variable tokens =
      network.input("input_ids", DType::Int64, {"batch_size", "sequence_length"});
  const Variable mask =
      options.form == Form::Uncached
          ? cast(tokens >= 0, DType::Int64)
          : network.input("attention_mask", DType::Int64, {"batch_size", "total_sequence_length"});
  SelfAttention attention(modules, tokens, mask);
  const Variable states = hidden_states(modules, attention);
  network.mark_output(options.has_head ? logits_of(modules, states) : states,
                      options.has_head ? "logits" : "last_hidden_state");
  attention.mark_cache();
  modules.result.model = modules.finish();
  return std::move(modules.result);
}

}  // namespace graftwork::language
