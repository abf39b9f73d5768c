#pragma once

#include <cstdint>
#include <vector>

#include "analysis/weights/dataflow.h"
#include "internal/analysis/weights.h"

namespace graftwork::analysis {

/// What an operator does to its operands, as far as the analysis cares.
enum class OpKind : uint8_t {
  // The output is input 0, element for element, perhaps rearranged or converted.
  Copy,
  Cast,
  Quantize,
  Dequantize,
  Transpose,
  Reshape,
  Flatten,
  Squeeze,
  Unsqueeze,
  Unstack,
  // Each output element comes from the same few input elements.
  Rearrange,
  Unpack,
  Add,
  Subtract,
  Multiply,
  // These sum over an axis of their Matrix operands.
  Conv,
  ConvTranspose,
  MatMul,  ///< Gemm too.
  Einsum,
  Recurrent,
  // The rest.
  DequantizeBlocks,  ///< From bytes that hold both values and their scales.
  NeedsPositive,
  Softmax,
  Reduce,
  Plugin,
  Other,
};

constexpr bool is_view(OpKind kind) { return kind <= OpKind::Unstack; }
constexpr bool is_elementwise(OpKind kind) { return kind <= OpKind::Multiply; }

struct OperatorTraits {
  /// Where the scale and the zero point of a quantized operand are.
  struct QuantizedOperand {
    size_t slot = 0;
    std::optional<size_t> scale;
    size_t zero_point = 0;
  };

  OpKind kind = OpKind::Other;

  /// The role of a constant in each slot when another operand is computed from the model's inputs.
  /// The last stands for all later slots.
  std::vector<Role> slots = {Role::Setting};

  std::vector<QuantizedOperand> quantized;

  Role role_of(size_t slot) const { return slots[std::min(slot, slots.size() - 1)]; }
};

const OperatorTraits& traits_of(const Step& step);

}  // namespace graftwork::analysis
