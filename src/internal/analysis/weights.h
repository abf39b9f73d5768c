#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "graftwork/analysis/roles.h"

namespace graftwork {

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

/// How a stored weight becomes the matrix that an operator multiplies by: reshaped to `factors`,
/// transposed, and reshaped to [rows, columns]. Each row is one sum, with a kernel's channels
/// innermost. Two layouts are equal if they give the same matrix.
struct MatrixLayout {
  Shape factors;
  Shape permutation;
  int64_t rows = 0;
  int64_t columns = 0;

  bool operator==(const MatrixLayout&) const = default;
};

/// An operator that reads a weight's values, as they are stored or rearranged.
struct WeightUse {
  const Node* node = nullptr;  ///< Null where they are an output of the model.
  size_t slot = 0;

  /// For a convolution or a product with one matrix, if nothing lies on the way but transposes,
  /// reshapes and casts between floats: no quantization, function call or control flow.
  std::optional<MatrixLayout> matrix;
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
  bool is_narrowed = false;   ///< Whether it is quantized, or cast to 16 bits, before it is used.
  bool packs_scales = false;  ///< Whether its bytes are blocks of values and their scales.
  Quantization quantization;
  std::vector<WeightUse> uses;  ///< Only of a weight or a matrix.

  const Tensor& tensor() const { return site.constant->tensor; }
  std::optional<Reduction> groups() const { return has_groups ? reduction : std::nullopt; }
};

/// Finds what each dense constant of an ONNX model is for, in the order of `all_constants`. It
/// follows values into subgraphs and local functions, and reads only shapes, zero points and a
/// sample of each mask, so a stripped model gives the same answer. Throws if the graph is not
/// sound.
std::vector<ConstantInfo> analyze_constants(const Model& model);

TensorLabel label_of(const ConstantInfo& info);

/// Whether a MatMul or a Gemm sums over the last axis of that operand, and not the one before it.
bool sums_last_axis(const Node& product, size_t slot);

/// The constants of the layers that predict a logarithm: their result reaches an Exp through views
/// and elementwise arithmetic alone. The model must have passed `verify`.
std::unordered_set<const Constant*> find_exponent_weights(const Model& model);

/// Whether the type is one that quantized weights are stored in: 8 bits or fewer.
bool is_quantized_type(DType dtype);

// The reasons that go with `Obstacle::AxisLength` and `Obstacle::DType`.
std::string describe_axis_length(uint64_t length);
std::string describe_dense_only(DType dtype);

}  // namespace graftwork
