#pragma once

#include <optional>
#include <string>
#include <vector>

#include "graftwork/formats/safetensors/checkpoint.h"

// What a checkpoint's config and names say about its model.
namespace graftwork {

/// The config's `model_type`, or the `_class_name` that diffusers has for it, and then those of the
/// models inside it.
std::vector<std::string> model_types_of(const std::optional<ModelConfig>& config);

/// The `quant_method` of the model or of one inside it; empty if there is none.
std::string quantization_method_of(const std::optional<ModelConfig>& config);

/// Whether `module` is outside the lists of layers and has a row for each token, as a table of
/// embeddings and an output head do.
bool spans_vocabulary(const Checkpoint& checkpoint, const std::string& module, const Shape& shape);

/// Whether the name is that of one of LoRA's two factors.
bool is_adapter_factor(const std::string& name);

/// Whether a loader would apply the checkpoint, or a file beside it, to another model.
bool is_adapter(const Checkpoint& checkpoint);

}  // namespace graftwork
