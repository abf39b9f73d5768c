#include <algorithm>

#include "language/blocks.h"

namespace graftwork::language {

using namespace layers;

namespace {

bool fits_fused_attention(const DecoderSpec& spec) {
  const auto fits = [&](const Rope& rope) {
    return rope.frequencies.size() % 8 == 0 && spec.head_size % 16 == 0;
  };
  return spec.head_size % 8 == 0 && std::ranges::all_of(spec.ropes, fits);
}

Variable size_along(const Variable& x, int64_t axis) {
  return subscript(x.network().op("Shape", {x}), {axis});
}

Variable largest_of(const Variable& x) {
  return x.network().op("ReduceMax", {x}, {{"keepdims", int64_t{0}}});
}

Variable row_sums(const Variable& mask) {
  Network network = mask.network();
  return network.op("ReduceSum", {mask, network.integers({1})});
}

}  // namespace

SelfAttention::SelfAttention(Modules& modules, const Variable& tokens, const Variable& mask)
    : modules_(&modules),
      spec_(modules.spec),
      tokens_(tokens),
      mask_(mask),
      is_fused_(modules.is_fused() && fits_fused_attention(*spec_)) {
  Network& network = modules.network;
  modules.result.shares_cache = is_fused_;
  for (size_t layer = 0; modules.options->form != Form::Uncached && layer < spec_->layers.size();
       ++layer) {
    past_.push_back(
        past_input(network, static_cast<int64_t>(layer), spec_->key_heads, spec_->head_size));
  }
  const auto scope = network.module("positions");
  if (is_fused_) {
    prepare_fused();
    return;
  }
  for (const Rope& rope : spec_->ropes) {
    const Variable longest = rope.switches_after != 0 ? largest_of(row_sums(mask)) : positions();
    tables_.push_back(table_at(rope, positions(), longest, network.default_dtype()));
    tables_.back().head_size = spec_->head_size;
  }
  for (const LayerSpec& layer : spec_->layers) {
    if (!masks_.contains(layer.window)) {
      masks_[layer.window] = decoder_mask(mask, tokens, layer.window);
    }
  }
}

/// GroupQueryAttention sees only each row's number of real tokens, and keeps those at the start of
/// its cache. So a prompt may be padded on the right alone, and later tokens not at all.
void SelfAttention::prepare_fused() {
  Network& network = modules_->network;
  const Variable lengths = row_sums(mask_);
  const Variable total = size_along(mask_, 1);
  const Variable past = total - size_along(tokens_, 1);
  const Variable is_real = layers::positions(tokens_) < lengths + past * total;
  const Variable given = subscript(mask_, {Slice(), Slice{.start = past}});
  // The past can show only the one gap that a padded prompt leaves.
  const Variable gaps = row_sums(cast(subscript(mask_, {Slice(), Slice{.stop = -1}}) >
                                          subscript(mask_, {Slice(), Slice{.start = 1}}),
                                      DType::Int64));
  const Variable is_odd = (gaps > 1) | equal(subscript(mask_, {Slice(), Slice{.stop = 1}}), 0);
  const Variable misfit =
      largest_of(cast(is_odd | !equal(given, cast(is_real, DType::Int64)), DType::Int64));
  const Variable choices = subscript(tokens_, {NewAxis()});
  {
    const auto scope = network.module("pad the prompt on the right, and no later token");
    tokens_ = network.op("Gather", {choices, misfit});
  }
  last_places_ = cast(reshape(lengths - 1, {-1}), DType::Int32);
  total_length_ = cast(total, DType::Int32);
  for (const Rope& rope : spec_->ropes) {
    const Variable longest = rope.switches_after != 0 ? largest_of(lengths) : total;
    tables_.push_back(whole_table(rope, spec_->context, total, longest, network.default_dtype()));
  }
}

const Variable& SelfAttention::positions() {
  if (!positions_.is_given()) {
    positions_ = token_positions(mask_, tokens_);
  }
  return positions_;
}

/// The queries, keys and values, or all three side by side.
Network::Variables SelfAttention::projections(const Variable& x) {
  const std::array<std::string, 3> names = {"q_proj", "k_proj", "v_proj"};
  const int64_t narrow = spec_->key_heads * spec_->head_size;
  const Shape sizes = {spec_->heads * spec_->head_size, narrow, narrow};
  std::string joined = spec_->names.joined_qkv;
  const auto join = [&](const char* part, const Shape& rest) {
    std::vector<std::pair<std::string, Shape>> parts;
    for (size_t index = 0; index < names.size(); ++index) {
      Shape& shape = parts.emplace_back(modules_->key({names.at(index), part}), rest).second;
      shape.insert(shape.begin(), sizes[index]);
    }
    return modules_->weights->join(parts, modules_->key({"qkv_proj", part}));
  };
  // One product is faster than three.
  if (joined.empty() && is_fused_ && spec_->key_norm == KeyNorm::None &&
      join("weight", {spec_->width})) {
    joined = "qkv_proj";
    if (spec_->has_qkv_bias) {
      join("bias", {});
    }
  }
  if (!joined.empty()) {
    const Variable all = modules_->linear(x, joined, sizes[0] + 2 * narrow, spec_->has_qkv_bias);
    return is_fused_ ? Network::Variables{all, {}, {}} : split(all, -1, sizes);
  }
  Network::Variables qkv;
  for (const std::string& name : names) {
    qkv.push_back(modules_->linear(x, name, sizes[qkv.size()], spec_->has_qkv_bias));
  }
  qkv[0] = normalized(qkv[0], "q_norm", spec_->heads);
  qkv[1] = normalized(qkv[1], "k_norm", spec_->key_heads);
  return qkv;
}

Variable SelfAttention::normalized(const Variable& x, const std::string& name, int64_t heads) {
  if (spec_->key_norm != KeyNorm::EachHead) {
    return spec_->key_norm == KeyNorm::AllHeads ? modules_->norm(x, name) : x;
  }
  return reshape(modules_->norm(reshape(x, {0, 0, heads, spec_->head_size}), name),
                 {0, 0, x.size(-1)});
}

Variable SelfAttention::fused(const Network::Variables& qkv, int64_t layer) {
  Network& network = modules_->network;
  const LayerSpec& own = spec_->layers[layer];
  Network::Variables inputs = qkv;
  inputs.insert(inputs.end(), {past_[layer].key, past_[layer].value, last_places_, total_length_});
  if (own.rope) {
    inputs.insert(inputs.end(), {tables_[*own.rope].cos, tables_[*own.rope].sin});
  }
  const DType dtype = network.default_dtype();
  const ValueType cache = tensor_type(
      dtype, {"batch_size", spec_->key_heads, "total_sequence_length", spec_->head_size});
  const Network::Variables outputs = network.add_foreign_layer(
      {"GroupQueryAttention", kRuntimeDomain}, inputs,
      {{"num_heads", spec_->heads},
       {"kv_num_heads", spec_->key_heads},
       {"scale", static_cast<float>(own.score_scale)},
       {"softcap", static_cast<float>(spec_->score_cap)},
       {"local_window_size", own.window != 0 ? own.window : -1},
       {"do_rotary", int64_t{own.rope ? 1 : 0}}},
      {tensor_type(dtype, {"batch_size", "sequence_length", spec_->heads * spec_->head_size}),
       cache, cache});
  present_.push_back({outputs[1], outputs[2]});
  return outputs[0];
}

Variable SelfAttention::standard(Network::Variables qkv, int64_t layer) {
  const LayerSpec& own = spec_->layers[layer];
  for (size_t index = 0; own.rope && index < 2; ++index) {
    qkv[index] = rotary_embedding(qkv[index], tables_[*own.rope]);
  }
  const AttentionOptions options = {.heads = spec_->heads,
                                    .key_heads = spec_->key_heads,
                                    .mask = masks_.at(own.window),
                                    .scale = static_cast<float>(own.score_scale),
                                    .soft_cap = static_cast<float>(spec_->score_cap)};
  if (past_.empty()) {
    return attention(qkv[0], qkv[1], qkv[2], options);
  }
  const auto [output, present] = cached_attention(qkv[0], qkv[1], qkv[2], past_[layer], options);
  present_.push_back(present);
  return output;
}

Variable SelfAttention::build(const Variable& x, int64_t layer) {
  const Modules::Scope scope(*modules_, spec_->names.attention);
  const Network::Variables qkv = projections(x);
  return modules_->linear(is_fused_ ? fused(qkv, layer) : standard(qkv, layer),
                          spec_->names.attention_output, spec_->width, spec_->has_output_bias);
}

void SelfAttention::mark_cache() {
  for (int64_t layer = 0; const KeyValueCache& present : present_) {
    mark_present(present, layer++);
  }
}

}  // namespace graftwork::language
