#pragma once

#include <string>
#include <vector>

#include "graftwork/runtime/comparison.h"
#include "graftwork/runtime/inputs.h"
#include "graftwork/runtime/options.h"

namespace graftwork {

struct VerifyOptions {
  RuntimeOptions runtime;
  InputOptions inputs;

  /// Without bounds, `share` follows the narrowest float type that the changed model computes in.
  Tolerances tolerances;

  std::optional<RuntimeOptions> changed_runtime;  ///< If the changed model needs another.
};

struct VerifyReport {
  Comparison comparison;
  uint64_t runs = 0;
  std::vector<std::string> warnings;
};

/// Throws `CheckFailed` unless `changed` gives what `original` gives.
///
/// Its inputs and outputs may be inner tensors of the original, and its inputs may have other
/// shapes. Since a size of 1 hides faults, several sizes are tried for the free dimensions, and the
/// first two at which the original runs are used. Pass it to `SaveOptions::before_commit`.
VerifyReport verify_results(const Model& original, const Model& changed,
                            const VerifyOptions& options = {});

/// As above, against whatever gives the outputs that are expected for some inputs of `changed`.
VerifyReport verify_results(const std::function<Sample(const Sample&)>& expect,
                            const Model& changed, const VerifyOptions& options = {});

}  // namespace graftwork
