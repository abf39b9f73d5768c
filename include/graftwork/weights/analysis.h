#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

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

/// The direction in which a weight is summed over, in terms of the tensor as it is stored.
struct Reduction {
  uint64_t stride = 1;         ///< Elements between neighbours in a group of four.
  std::optional<size_t> axis;  ///< Nothing if a Reshape makes it only part of an axis.
};

/// How stored values become real ones: (value - zero_point) * scale. Either may be unknown.
struct Quantization {
  std::optional<Tensor> scale;
  std::optional<Tensor> zero_point;
};

struct ConstantInfo {
  ConstantSite site;
  Role role = Role::Unused;

  /// Whether it is learned, and other values of the same shape would leave the model runnable.
  bool is_weight = false;

  /// Set if a use sums over an axis that divides into fours; of several, the last.
  std::optional<Reduction> reduction;

  /// Whether 2:4 is well defined for it: all such uses agree, and a stored zero means zero.
  bool has_groups = false;

  Obstacle obstacle = Obstacle::NotAMatrix;
  std::string reason;  ///< The obstacle, for people.

  uint64_t fan_in = 0;  ///< Terms in each sum that it enters; 0 if unknown.
  bool is_in_grouped_convolution = false;
  bool is_narrowed = false;  ///< Whether it is quantized, or cast to 16 bits, before it is used.
  Quantization quantization;

  const Tensor& tensor() const { return site.constant->tensor; }
  std::optional<Reduction> groups() const { return has_groups ? reduction : std::nullopt; }
};

/// Finds what each dense constant of an ONNX model is for, in the order of `all_constants`. It
/// follows values into subgraphs and local functions, and reads only shapes, zero points and a
/// sample of each mask, so a stripped model gives the same answer. Throws if the graph is not
/// sound.
std::vector<ConstantInfo> analyze_constants(const Model& model);

/// Names a tensor in a report.
struct TensorLabel {
  std::string name;
  DType dtype = DType::Undefined;
  Shape shape;
  uint64_t bytes = 0;
  Role role = Role::Unused;
};

TensorLabel label_of(const ConstantInfo& info);

}  // namespace graftwork
