#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "graftwork/graph/model.h"

namespace graftwork {

/// What a constant is for. A constant with several roles goes by the first of them here.
enum class Role : uint8_t {
  // Replacing these would break the model or change its shapes.
  Shape,
  Index,
  QuantizationScale,
  ZeroPoint,
  Setting,  ///< Any other fixed operand: an exponent, a bound, a mask, an initial state.
  // These are learned.
  Variance,  ///< Anything that must stay positive.
  Matrix,    ///< An operand of a matrix product or a convolution.
  Embedding,
  PluginInput,
  Gain,
  Bias,
  Parameter,
  // Nothing computes with it. It is still a weight if it looks like one that was left behind.
  Unused,
};

/// "quantization scale".
std::string_view name_of(Role role);

/// Why `prune` leaves a weight alone. With several, it goes by the first of them here.
enum class Obstacle : uint8_t {
  EmbeddingTable,
  OutputHead,  ///< Only in a checkpoint.
  ConflictingAxes,
  UnknownAxis,
  AxisLength,
  ZeroPoint,
  OtherUse,
  NotAMatrix,
  DType,
  VaryingScale,
  NotCalibrated,  ///< This and the next are only of pruning with calibration.
  TooSensitive,
  None,
};

/// "conflicting_axes".
std::string_view name_of(Obstacle obstacle);

/// Names a tensor in a report.
struct TensorLabel {
  std::string name;
  DType dtype = DType::Undefined;
  Shape shape;
  uint64_t bytes = 0;
  Role role = Role::Unused;
};

}  // namespace graftwork
