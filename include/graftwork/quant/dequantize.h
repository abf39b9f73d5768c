#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "graftwork/sparse/dense_view.h"

namespace graftwork {

struct QuantizedWeight {
  std::string name;    ///< Of the dense tensor.
  std::string format;  ///< Such as "int4 in groups of 128".
  uint64_t stored_bytes = 0;
};

struct DequantizeOptions {
  /// By default the type that the config names, else that of the scales, else bfloat16.
  std::optional<DType> dtype;
};

struct DequantizeReport {
  std::string method;  ///< The config's `quant_method`; empty if it has none.
  std::vector<QuantizedWeight> weights;
  std::vector<std::string> warnings;
};

struct DequantizePlan {
  CheckpointPlan plan;
  DequantizeReport report;
};

/// For compressed-tensors' formats, block FP8, GPTQ, AWQ and gpt-oss's MXFP4. It reads no weight.
/// Throws, naming the tensor or the config, on any other quantization.
DequantizePlan plan_dequantize(const DenseView& input, const DequantizeOptions& options = {});

/// The same, or else a plan that changes nothing.
DequantizePlan plan_dequantize_if_known(const DenseView& input);

}  // namespace graftwork
