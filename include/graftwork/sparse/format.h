#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "graftwork/base/execution.h"
#include "graftwork/formats/safetensors/file.h"

namespace graftwork {

/// What one pass over a tensor finds out, and all that a format needs to encode it lazily.
struct SparsityProfile {
  uint64_t nonzeros = 0;
  bool is_two_four = false;  ///< In groups of four consecutive elements of the flattened tensor.
  std::vector<uint32_t> tile_nonzeros;
};

/// Whether the type has whole-byte elements and a zero, as `profile_tensors` needs.
bool can_be_profiled(DType dtype);

/// Streams through the tensors on all threads.
std::vector<SparsityProfile> profile_tensors(std::span<const Tensor> tensors,
                                             const Execution& execution);

/// Where a compressed tensor is, for errors that show only when it is read.
struct ModuleLocation {
  std::filesystem::path file;
  std::string name;
};

/// A way to store a sparse tensor as several parts. To add one, derive from this class and list it
/// in `sparse_formats`.
class SparseFormat {
 public:
  SparseFormat() = default;
  virtual ~SparseFormat() = default;
  SparseFormat(const SparseFormat&) = delete;
  SparseFormat& operator=(const SparseFormat&) = delete;

  /// Its `format` and its `sparsity_structure` in config.json.
  virtual std::string_view name() const = 0;
  virtual std::string_view structure() const = 0;

  /// The last components of its parts' names. The first part holds the values.
  virtual std::vector<std::string> part_names() const = 0;

  /// Why the tensor cannot be stored so without loss; nothing if it can.
  virtual std::optional<std::string> misfit(const Tensor& dense,
                                            const SparsityProfile& profile) const = 0;

  /// The lazy parts, by part name. Reads nothing.
  virtual TensorMap encode(const Tensor& dense, const SparsityProfile& profile) const = 0;

  /// The lazy dense tensor. Shapes are checked now, and the mask's count at the first read.
  virtual Tensor decode(const TensorMap& parts, const ModuleLocation& location) const = 0;
};

/// In order of preference.
std::span<const SparseFormat* const> sparse_formats();

/// Null if there is no such format.
const SparseFormat* find_sparse_format(std::string_view name);

/// The name of the format that leaves every tensor as it is.
inline constexpr std::string_view kDenseFormat = "dense";

}  // namespace graftwork
