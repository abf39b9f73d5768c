#pragma once

#include <string>
#include <vector>

#include "graftwork/formats/safetensors/config.h"
#include "internal/base/name_filter.h"

namespace graftwork::weights {

/// What PEFT's adapter_config.json says.
class LoraConfig {
 public:
  /// Throws on a kind of adapter, or a setting, that plain merging would get wrong.
  explicit LoraConfig(const ModelConfig& config);

  /// What multiplies the product of that module's factors.
  double scale_for(const std::string& module, int64_t rank) const;

  /// Whether it says that the layers are stored [in, out].
  bool is_transposed() const { return is_transposed_; }

 private:
  double alpha_ = 0;
  std::vector<std::pair<NamePattern, double>> alphas_;
  bool is_rank_stabilized_ = false;
  bool is_transposed_ = false;
};

}  // namespace graftwork::weights
