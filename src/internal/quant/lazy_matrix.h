#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "graftwork/tensor/tensor.h"
#include "internal/quant/grid.h"
#include "internal/quant/part_cache.h"

namespace graftwork::quant {

/// How a matrix of [rows, columns] is stored. Its groups lie along the rows.
struct CodeLayout {
  bool is_transposed = false;  ///< Codes and scales are both stored with the rows innermost.
  bool is_signed = false;      ///< Offset codes are stored in two's complement instead.

  auto operator<=>(const CodeLayout&) const = default;
};

/// With G groups in a row, whose last is padded with zeros:
struct LazyMatrix {
  SourcePtr codes;  ///< [rows, G * group]. Those of 4 bits are packed from the low bits up.
  Tensor scales;    ///< [rows, G].
  SourcePtr zeros;  ///< [rows, G], packed as the codes, each row to whole bytes. Null if all are 0.

  /// The norm of the error over that of the matrix, once all the codes have been read.
  std::function<std::optional<double>()> relative_error;
};

/// Holds the last few parts that any matrix has computed. A file asks for a part in many pieces,
/// and for its scales after its codes.
struct RecentParts {
  PartCache codes{uint64_t{8} << 20};
  PartCache scales{uint64_t{16} << 20};
};

/// Rounds to the nearest, on `scales` if they are given. `matrix` may be a transposed view, and is
/// read in the order in which it is stored. Threads that read one part share the work on it.
/// Reading throws, naming the tensor, on a weight that is not finite.
///
/// A transposed layout takes no zero points, and with 4 bits needs an even number of rows.
LazyMatrix quantize_lazily(std::string name, const Tensor& matrix, const Grid& grid,
                           CodeLayout layout, std::optional<Tensor> scales,
                           std::optional<Tensor> zeros, std::shared_ptr<RecentParts> recent);

/// The error for a weight with NaN or infinity among these values, if there is one.
void require_finite(const std::string& name, std::span<const float> values);

}  // namespace graftwork::quant
