#pragma once

#include <string>
#include <vector>

#include "graftwork/jobs/job.h"

namespace graftwork::quant {

/// A module's `gate_up_proj` and `down_proj`, which hold all its experts.
struct FusedExperts {
  std::string module;

  /// Whether each expert's matrix is [in, out].
  bool is_transposed = false;

  /// Whether an expert's layers are `w1`, `w3` and `w2`, as Mixtral's.
  bool has_numbered_layers = false;

  /// Whether transformers takes this architecture's experts one by one. If not, it makes up others.
  bool load_when_split = true;
};

/// Those whose gate is the first half of `gate_up_proj`, and that have no bias.
std::vector<FusedExperts> find_fused_experts(const Checkpoint& checkpoint);

/// Gives each expert its own `gate_proj`, `up_proj` and `down_proj`, as quantized checkpoints have.
std::vector<TensorEdit> split_edits(const FusedExperts& experts);

}  // namespace graftwork::quant
