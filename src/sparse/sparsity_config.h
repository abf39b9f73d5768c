#pragma once

#include <string>
#include <vector>

#include "graftwork/formats/safetensors/config.h"

// The `sparsity_config` that compressed-tensors keeps in config.json.
namespace graftwork::sparse {

struct SparsityConfig {
  std::string format;
  std::string structure;
  double global_sparsity = 0;
  std::vector<std::string> targets;
  bool is_loadable = true;     ///< By compressed-tensors 0.14. If not, it is made to refuse too.
  bool holds_experts = false;  ///< Whether the targets take in a list of experts.
};

struct Declared {
  std::string sparse_format;  ///< Empty if there is no sparsity config.
  std::vector<std::string> targets;
  std::string quantization_format;
};

/// Throws on a sparse format that is not known.
Declared read_declared(const ModelConfig& config);

/// Also removes the object that held it, if no quantization is left in that.
ModelConfig without_sparsity_config(const ModelConfig& config);

/// Declares it for the model and for each one inside, such that a loader which would not decode the
/// tensors fails. Throws if the config declares a quantization method that cannot be stacked with
/// sparsity.
ModelConfig with_sparsity_config(const ModelConfig& config, const SparsityConfig& sparsity);

}  // namespace graftwork::sparse
