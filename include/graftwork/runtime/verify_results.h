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

  /// Without bounds, `share` is at least what the narrowest float type of the two models needs.
  Tolerances tolerances;

  std::optional<RuntimeOptions> changed_runtime;  ///< If the changed model needs another.
};

struct VerifyReport {
  Comparison comparison;
  uint64_t runs = 0;
  std::vector<std::string> warnings;
  std::vector<TriedSizes> sizes;
  RuntimeInfo runtime;

  /// Whether the unchanged model also ran in a session of ONNX Runtime with the default settings.
  bool ran_as_written = false;

  /// What that session could take only in another form, such as "bfloat16".
  std::vector<std::string> emulated;
};

/// Throws `CheckFailed` unless `changed` gives what `original` gives.
///
/// Its inputs and outputs may be inner tensors of the original, and its inputs may have other
/// shapes. Several sizes and ranges of values are tried, and those at which the original runs are
/// used. `changed` runs twice: node by node as it is written, and in a default session. In
/// `SaveOptions::before_commit`, that session loads the written files.
VerifyReport verify_results(const Model& original, const Model& changed,
                            const VerifyOptions& options = {});

/// As above, against whatever gives the outputs that are expected for some inputs of `changed`.
VerifyReport verify_results(const std::function<Sample(const Sample&)>& expect,
                            const Model& changed, const VerifyOptions& options = {});

}  // namespace graftwork
