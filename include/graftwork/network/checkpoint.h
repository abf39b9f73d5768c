#pragma once

#include <filesystem>

#include "graftwork/graph/model.h"
#include "graftwork/tensor/tensor_map.h"

// The way back from a model that a `Network` built to the checkpoint that it was bound to.
namespace graftwork {

struct BoundCheckpoint {
  TensorMap tensors;  ///< By key, in the checkpoint's types. Only those that the model uses.
  std::optional<std::string> config;
};

/// Notes the keys, their types and the config in the model's metadata, as "graftwork.checkpoint".
void record_checkpoint(const BoundCheckpoint& checkpoint, Model& model);

/// With the values that the model has now. Throws if there is no record, or a parameter is gone.
BoundCheckpoint recorded_checkpoint(const Model& model,
                                    std::vector<std::string>* warnings = nullptr);

/// Writes a Hugging Face folder, whole or not at all, and returns the bytes of its tensors' file.
uint64_t save_checkpoint(const BoundCheckpoint& checkpoint, const std::filesystem::path& folder,
                         const Execution& execution = {});

}  // namespace graftwork
