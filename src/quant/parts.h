#pragma once

#include <string>
#include <vector>

#include "internal/base/message.h"
#include "internal/quant/scheme.h"
#include "internal/quant/stored_grid.h"

// The transforms of this layer, by their files.
namespace graftwork::quant {

// quantizer.cpp

/// The lazy parts of a matrix, by the last components of their names. Reading the codes throws on a
/// weight that is not finite.
TensorMap quantize_matrix(const std::string& name, const Tensor& dense, const Scheme& scheme,
                          float magnitude);

// decoder.cpp

/// Where the codes of a matrix lie in its tensor.
enum class Packing : uint8_t {
  AlongRows,  ///< Row by row, from the low bits up.
  Gptq,       ///< [columns / n, rows]: the transpose of that, in 32-bit words.
  Awq,        ///< [columns, rows / 8], with the even rows of a word before the odd.
};

/// How to decode a matrix, or a stack of them. A part that it lacks has no name.
struct StoredMatrix {
  std::string name;  ///< Of the dense tensor.
  std::string codes;
  std::string scales;
  std::string zeros;
  std::string global_scale;
  std::string groups;  ///< For each column, its group.

  kernels::CodeFormat format = kernels::CodeFormat::Int8;
  Packing packing = Packing::AlongRows;
  Shape shape;  ///< Rows and columns, after any axes of a stack.
  int64_t group_rows = 1;
  int64_t group_columns = 1;
  bool zeros_lack_one = false;
  bool is_transposed = false;  ///< The dense tensor has its last two axes swapped.
  DType dtype = DType::BFloat16;

  int64_t rows() const { return shape.at(shape.size() - 2); }
  int64_t columns() const { return shape.back(); }
};

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(StoredMatrix, name, codes, scales, zeros, global_scale, groups,
                                   format, packing, shape, group_rows, group_columns,
                                   zeros_lack_one, is_transposed, dtype)

/// Throws if the parts do not fit each other.
Tensor decode_matrix(const StoredMatrix& stored, const TensorMap& parts);

/// Nothing unless a `StoredGrid` can say it.
std::optional<StoredGrid> grid_of(StoredMatrix stored, const TensorMap& parts);

// stored_matrices.cpp

/// Each quantized matrix, with `dtype` as that of its scales. Throws on one that cannot be read.
std::vector<StoredMatrix> find_stored_matrices(const Checkpoint& checkpoint);

// config.cpp

/// What the config says that the tensors do not.
struct DeclaredQuantization {
  std::string method;
  Shape block;             ///< Empty unless it has blocks.
  int64_t group_size = 0;  ///< Of GPTQ and AWQ.
  bool is_gptq_v2 = false;
};

/// Throws on a quantization that `dequantize` does not know.
DeclaredQuantization read_quantization(const Checkpoint& checkpoint);

/// The first tensor that only a quantized checkpoint has; empty if there is none.
std::string find_quantized_tensor(const TensorMap& tensors);

// experts.cpp

const Transform& splitting_transform();

// transforms.cpp

/// From its parts to the dense tensor.
TensorEdit decode_edit(const StoredMatrix& stored);

}  // namespace graftwork::quant
