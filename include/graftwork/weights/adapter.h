#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "graftwork/sparse/dense_view.h"

namespace graftwork {

struct AdapterReport {
  std::vector<std::string> adapted;   ///< The weights that get a product of two factors.
  std::vector<std::string> replaced;  ///< The tensors that the adapter has whole.
};

struct AdapterPlan {
  CheckpointPlan plan;
  AdapterReport report;
};

/// Plans to add a LoRA adapter, a folder that PEFT saved, to its base model. It reads no weight.
/// Throws on any other kind of adapter, and on a tensor that has no place in the base.
AdapterPlan plan_merge_adapter(const DenseView& base, const std::filesystem::path& adapter);

/// The same for tensors in memory, lazily. `config` is the adapter's adapter_config.json.
TensorMap merge_adapter_tensors(const TensorMap& base, const TensorMap& adapter,
                                const ModelConfig& config);

}  // namespace graftwork
