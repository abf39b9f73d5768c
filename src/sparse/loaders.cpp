#include "sparse/loaders.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "internal/formats/safetensors/config_json.h"
#include "internal/formats/safetensors/model_facts.h"

// The model types are those that tests/checkpoints/test_architectures.py finds in
// transformers 4.57.
namespace graftwork::sparse {
namespace {

// Any compressed-tensors config makes it look for their fused experts under other names.
constexpr auto kUnfusedOnLoading = std::to_array<std::string_view>({"llama4", "llama4_text"});

// Their initialization reaches for weights that are still in parts.
constexpr auto kInitializedOnLoading = std::to_array<std::string_view>(
    {"altclip", "bridgetower", "chinese_clip", "clip", "clipseg", "falcon_mamba", "metaclip_2",
     "modernbert", "owlv2", "owlvit", "xclip"});

}  // namespace

std::optional<LoaderFault> find_loader_fault(const Checkpoint& checkpoint) {
  if (!checkpoint.config) {
    return std::nullopt;
  }
  if (json_of(*checkpoint.config).contains("_diffusers_version")) {
    return LoaderFault{"diffusers knows no sparse format"};
  }
  if (json_of(*checkpoint.config).contains("pretrained_cfg")) {
    return LoaderFault{"timm knows no sparse format"};
  }
  for (const std::string& type : model_types_of(checkpoint.config)) {
    const bool is_silent = std::ranges::count(kUnfusedOnLoading, type) != 0;
    if (is_silent || std::ranges::count(kInitializedOnLoading, type) != 0) {
      return LoaderFault{fmt::format("transformers cannot load a compressed {}", type), is_silent};
    }
  }
  return std::nullopt;
}

}  // namespace graftwork::sparse
