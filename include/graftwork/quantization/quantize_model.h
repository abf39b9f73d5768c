#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "graftwork/calibration/calibration.h"
#include "graftwork/calibration/ranges.h"
#include "graftwork/target/optimize.h"
#include "graftwork/weights/prune.h"

namespace graftwork {

enum class Rounding : uint8_t {
  Nearest,
  Gptq,  ///< The weights not yet rounded make up for each error.
  Awq,   ///< The weights of busy inputs are scaled up first.
};

struct QuantizeModelOptions {
  std::string scheme;  ///< "w4a16", "w4a16-asym", "w8a16", "w8a8" or "fp8".
  Target target = Target::OnnxRuntime;
  std::optional<int64_t> group_size;

  /// Patterns for a weight, a node or an operator, as `NamePattern` reads them.
  std::vector<std::string> targets;
  std::vector<std::string> ignore;

  /// Without samples, nothing is run. The rest needs them.
  CalibrationOptions calibration;
  std::optional<Rounding> rounding;
  std::optional<RangeMethod> ranges;

  /// SmoothQuant's alpha, where 0 turns it off. By default each input gets the one that suits it.
  std::optional<double> smoothing;
  bool asks_for_smoothing = false;  ///< It is the default for w8a8, but not for fp8.

  /// With GPTQ: these weights are made 2:4 in the same sweep, as SparseGPT does.
  std::optional<PruneOptions> pruning;
};

struct QuantizeModelReport {
  struct Quantized {
    std::string name;  ///< Of the weight.
    std::string op;
    std::string precision;
    uint64_t dense_bytes = 0;
    uint64_t stored_bytes = 0;

    /// With samples: how far the layer's own results move on one batch, relative to their norm.
    /// Without, that for its weight, which is known once the model has been saved.
    std::function<std::optional<double>()> error;
  };

  struct LeftDense {
    std::string name;
    std::string reason;
  };

  std::string scheme;
  std::vector<std::string> methods;
  std::vector<Quantized> quantized;
  std::vector<LeftDense> left_dense;
  uint64_t kept_codes = 0;  ///< The weights of a quantized checkpoint that were not rounded again.
  std::optional<CalibrationReport> calibration;
  std::optional<PruneReport> pruning;
  std::vector<std::string> warnings;
};

/// Throws if they make no sense. `quantize_model` starts with this.
void check_quantize_options(const QuantizeModelOptions& options);

/// By choice or by default.
bool rounds_by_gptq(const QuantizeModelOptions& options);

/// Quantizes the Conv, ConvTranspose, Gemm and MatMul layers and the token tables, in subgraphs
/// too, in the form that the target has kernels for. Without samples it reads no weight, and one
/// that is not finite fails the saving. If it throws, the model is as it was.
QuantizeModelReport quantize_model(Model& model, const QuantizeModelOptions& options);

}  // namespace graftwork
