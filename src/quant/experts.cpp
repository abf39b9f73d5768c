#include "internal/quant/experts.h"

#include <fmt/format.h>

#include <algorithm>

#include "internal/formats/safetensors/model_facts.h"
#include "internal/formats/safetensors/names.h"
#include "internal/tensor/view.h"
#include "quant/parts.h"

namespace graftwork::quant {
namespace {

constexpr std::string_view kGateAndUp = "gate_up_proj";
constexpr std::string_view kDown = "down_proj";

// The model types whose experts transformers 5.27 also takes one by one, by what it calls their
// layers.
constexpr std::string_view kWithProjections =
    " afmoe axk1 axk2 bailing_hybrid beam cohere2_moe deepseek_ocr2 deepseek_v2 deepseek_v3"
    " deepseek_v32 dots1 ernie4_5_moe ernie4_5_vl_moe exaone_moe flex_olmo flint glm4_moe"
    " glm4_moe_lite glm4v_moe glm5_next glm5_next_text glm_moe_dsa hunyuan_v1_moe hy_v3 jamba"
    " kolibri1 kolibri1_1 laguna llama4 llama4_text longcat_flash mellum mimo_v2_flash"
    " minicpm5_moe olmoe qwen2_moe qwen3_5_moe_text qwen3_moe qwen3_next qwen3_omni_moe"
    " qwen3_omni_moe_text qwen3_omni_moe_thinker qwen4_exp_text qwen4_moe_text solar_open ";
constexpr std::string_view kWithNumberedLayers =
    " deepseek_v4 kimi_linear lfm2_moe minimax minimax_m2 minimax_m3_vl mistral_large4_text"
    " mixtral phimoe ";

bool lists_the_model(std::string_view list, const Checkpoint& checkpoint) {
  return std::ranges::any_of(model_types_of(checkpoint.config), [&](const std::string& type) {
    return list.find(" " + type + " ") != std::string_view::npos;
  });
}

TensorMap split_stack(const TensorMap& inputs, const std::string& settings) {
  const auto& [name, stack] = *inputs.begin();
  const Message how = decode_message(settings);
  const bool is_transposed = how.at("is_transposed");
  const std::vector<std::string> layers = how.at("layers");
  const std::string module = name.substr(0, name.rfind('.'));
  const StridedView whole = StridedView::of(stack.shape());
  const size_t out = is_transposed ? 2 : 1;
  const int64_t rows = whole.shape[out] / std::ssize(layers);
  TensorMap matrices;
  for (int64_t expert = 0; expert < whole.shape[0]; ++expert) {
    for (int64_t layer = 0; layer < std::ssize(layers); ++layer) {
      const StridedView view = {{rows, whole.shape[3 - out]},
                                {whole.strides[out], whole.strides[3 - out]},
                                expert * whole.strides[0] + layer * rows * whole.strides[out]};
      matrices.emplace(fmt::format("{}.{}.{}.weight", module, expert, layers[layer]),
                       view_tensor(stack, view));
    }
  }
  return matrices;
}

}  // namespace

const Transform& splitting_transform() {
  static constexpr Transform kSplitting = {"split experts", split_stack};
  return kSplitting;
}

std::vector<FusedExperts> find_fused_experts(const Checkpoint& checkpoint) {
  const TensorMap& tensors = checkpoint.tensors;
  const bool is_numbered = lists_the_model(kWithNumberedLayers, checkpoint);
  const bool can_be_loaded =
      !checkpoint.config || is_numbered || lists_the_model(kWithProjections, checkpoint);
  std::vector<FusedExperts> found;
  for (const auto& [name, tensor] : tensors) {
    const std::string module = name.substr(0, name.rfind('.'));
    const auto partner = last_component(name) == kGateAndUp
                             ? tensors.find(fmt::format("{}.{}", module, kDown))
                             : tensors.end();
    // gpt-oss has biases, and its gates and ups alternate.
    if (partner == tensors.end() || tensors.contains(name + "_bias") ||
        tensor.element_count() == 0) {
      continue;
    }
    const Shape& up = tensor.shape();
    const Shape& down = partner->second.shape();
    for (const size_t in : {2, 1}) {
      if (up.size() == 3 && down.size() == 3 && up[in] == down[3 - in] &&
          up[3 - in] == 2 * down[in]) {
        found.push_back({module, in == 1, is_numbered, can_be_loaded});
      }
    }
  }
  return found;
}

std::vector<TensorEdit> split_edits(const FusedExperts& experts) {
  using Names = std::vector<std::string>;
  const auto edit = [&](std::string_view stack, const Names& layers) -> TensorEdit {
    return {&splitting_transform(),
            {fmt::format("{}.{}", experts.module, stack)},
            encode_message({{"is_transposed", experts.is_transposed}, {"layers", layers}})};
  };
  return {edit(kGateAndUp,
               experts.has_numbered_layers ? Names{"w1", "w3"} : Names{"gate_proj", "up_proj"}),
          edit(kDown, {experts.has_numbered_layers ? "w2" : "down_proj"})};
}

}  // namespace graftwork::quant
