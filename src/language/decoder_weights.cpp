#include "language/decoder_weights.h"

#include <algorithm>

#include "graftwork/quant/dequantize.h"
#include "graftwork/tensor/measure.h"
#include "graftwork/weights/checkpoint.h"
#include "internal/base/name_filter.h"
#include "internal/calibration/matrix.h"
#include "internal/formats/safetensors/model_facts.h"
#include "internal/quant/experts.h"
#include "internal/tensor/assemble.h"

namespace graftwork::language {
namespace {

/// Older versions of transformers saved these, which follow from the config.
constexpr const char* kBuffers = R"(re:.*(\.attn\.(masked_)?bias|rotary_emb\.inv_freq)$)";

Tensor plus_one(const Tensor& gains) {
  calibration::Floats values = calibration::floats_of(gains);
  std::ranges::for_each(values, [](float& value) { value += 1; });
  return calibration::tensor_of(std::move(values), gains.shape());
}

/// As transformers 5 does, a head that differs from the table is not tied to it.
void settle_head(DecoderSpec& spec, DecoderWeights& weights, const Execution& execution) {
  TensorMap& tensors = weights.tensors;
  const std::string table = key_of({spec.names.root, spec.names.tokens, "weight"});
  const auto head = tensors.find(kHeadKey);
  if (!spec.is_tied || head == tensors.end()) {
    return;
  }
  if (const auto own = tensors.emplace(table, head->second).first;
      own->second.shape() == head->second.shape() &&
      compare_tensors(own->second, head->second, {}, execution).differing == 0) {
    tensors.erase(head);
    weights.grids.erase(kHeadKey);
  } else {
    spec.is_tied = false;
  }
}

}  // namespace

std::string key_of(std::initializer_list<std::string_view> parts) {
  std::string key;
  for (const std::string_view part : parts) {
    key += key.empty() || part.empty() ? "" : ".";
    key += part;
  }
  return key;
}

DecoderWeights::DecoderWeights(const DenseView& input, DecoderSpec& spec,
                               std::optional<DType> dtype, const Execution& execution) {
  if (is_adapter(input.checkpoint)) {
    throw Error(ErrorCode::Unsupported,
                "holds an adapter; `graftwork merge` adds it to its base model");
  }
  // In float32 the values are exact, whatever their scales' type.
  const DequantizePlan decoding = plan_dequantize(input, {DType::Float32});
  quantized = decoding.report.weights.size();
  grids = quant::find_stored_grids(input.checkpoint);
  CheckpointJob job = apply_plan(input, decoding.plan);
  for (const quant::FusedExperts& experts : quant::find_fused_experts(job.checkpoint)) {
    std::ranges::move(split_edits(experts), std::back_inserter(expert_splits));
  }
  job = apply_plan(std::move(job), {expert_splits});
  if (dtype == DType::Float16) {  // That cast fails on a value which would become infinite.
    const DenseView view = dense_view_of(std::move(job));
    job = apply_plan(
        view, plan_cast(view, {.dtype = *dtype, .keep = {kBuffers}, .keep_sensitive = false}).plan);
  }
  tensors = std::move(job.checkpoint.tensors);
  const NamePattern buffers(kBuffers);
  std::erase_if(tensors, [&](const auto& entry) { return buffers.matches(entry.first); });
  if (tensors.contains(key_of({spec.names.tokens, "weight"}))) {
    spec.names.root.clear();  // It was saved without its head's class.
  }
  settle_head(spec, *this, execution);
  for (auto& [key, tensor] : tensors) {
    if (spec.adds_one_to_gains && key.ends_with("norm.weight")) {
      tensor = plus_one(tensor);
    }
  }
}

std::vector<std::string> DecoderWeights::spare(const std::vector<std::string>& patterns,
                                               const DecoderSpec& spec) {
  NameFilter filter({}, patterns);
  const auto is_spared = [&](const std::string& key) {
    return !filter.selects(key, key.substr(0, key.rfind('.')));
  };
  for (const auto& [key, tensor] : tensors) {
    if (tensor.shape().size() == 2 && is_spared(key)) {
      spared.insert(key);
    }
  }
  if (spec.is_tied && is_spared(kHeadKey)) {
    spared.insert(key_of({spec.names.root, spec.names.tokens, "weight"}));
  }
  return filter.unmatched_patterns();
}

bool DecoderWeights::join(const std::vector<std::pair<std::string, Shape>>& parts,
                          const std::string& key,
                          const std::function<Tensor(const std::vector<Tensor>&)>& join) {
  std::vector<Tensor> pieces;
  std::vector<quant::StoredGrid> stored;
  for (const auto& [name, shape] : parts) {
    const auto found = tensors.find(name);
    if (found == tensors.end() || found->second.shape() != shape) {
      throw Error(ErrorCode::InvalidInput,
                  found == tensors.end()
                      ? "is not in the checkpoint"
                      : fmt::format("is {}, where the config says {}",
                                    format_shape(found->second.shape()), format_shape(shape)),
                  {}, describe("tensor", name));
    }
    if (spared.contains(name)) {
      return false;
    }
    pieces.push_back(found->second);
    if (grids.contains(name)) {
      stored.push_back(grids.at(name));
    }
  }
  const auto joined = [&](const std::vector<Tensor>& some) {
    return join ? join(some) : concatenate_tensors(some, 0);
  };
  const std::optional<quant::StoredGrid> grid =
      stored.size() == parts.size() ? quant::join_grids(stored, joined) : std::nullopt;
  if ((!stored.empty() && !grid) || tensors.contains(key) ||
      std::ranges::count(pieces, pieces.front().dtype(), &Tensor::dtype) != std::ssize(pieces)) {
    return false;
  }
  for (const auto& [name, shape] : parts) {
    tensors.erase(name);
    grids.erase(name);
  }
  tensors[key] = joined(pieces);
  if (grid) {
    grids[key] = *grid;
    quantized -= parts.size() - 1;
  }
  return true;
}

}  // namespace graftwork::language
