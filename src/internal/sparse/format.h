#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "internal/formats/safetensors/file.h"
#include "internal/sparse/profile.h"

namespace graftwork {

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
