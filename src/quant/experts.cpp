#include "internal/quant/experts.h"

#include <fmt/format.h>

#include "internal/formats/safetensors/names.h"
#include "internal/tensor/view.h"
#include "quant/parts.h"

namespace graftwork::quant {
namespace {

constexpr std::string_view kGateAndUp = "gate_up_proj";
constexpr std::string_view kDown = "down_proj";

TensorMap split_stack(const TensorMap& inputs, const std::string& settings) {
  const auto& [name, stack] = *inputs.begin();
  const bool is_transposed = decode_message(settings);
  const std::string module = name.substr(0, name.rfind('.'));
  const std::vector<std::string_view> layers =
      last_component(name) == kDown ? std::vector{kDown}
                                    : std::vector<std::string_view>{"gate_proj", "up_proj"};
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
        found.push_back({module, in == 1});
      }
    }
  }
  return found;
}

std::vector<TensorEdit> split_edits(const FusedExperts& experts) {
  std::vector<TensorEdit> edits;
  for (const std::string_view layer : {kGateAndUp, kDown}) {
    edits.push_back({&splitting_transform(),
                     {fmt::format("{}.{}", experts.module, layer)},
                     encode_message(experts.is_transposed)});
  }
  return edits;
}

}  // namespace graftwork::quant
