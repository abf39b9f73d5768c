#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "graftwork/jobs/tasks.h"
#include "internal/kernels/quantize.h"

namespace graftwork::quant {

/// The side of `fp8-block`'s squares.
inline constexpr int64_t kBlockSize = 128;

/// Every group size is a multiple of it.
inline constexpr int64_t kSmallestGroup = 16;

/// One of compressed-tensors' ways to store a weight.
struct Scheme {
  std::string_view name;
  std::string_view format;  ///< In its config.
  kernels::CodeFormat codes;
  kernels::ScaleRule rule = kernels::ScaleRule::Symmetric;
  int64_t group_size = 0;  ///< 0 for a whole row.
  bool has_blocks = false;
  bool quantizes_inputs = false;

  bool is_packed() const { return format.ends_with("pack-quantized"); }
  bool takes_group_size() const { return format == "pack-quantized"; }
  bool has_global_scale() const { return rule == kernels::ScaleRule::Float8; }
};

std::span<const Scheme> all_schemes();

/// In lower case, and with `-` for `_`.
std::string plain_scheme_name(std::string_view name);

/// By its plain name. Throws if there is none.
Scheme find_scheme(std::string_view name);

/// With that group size, or with -1 a whole row. Throws if the scheme does not take it.
Scheme scheme_with_group(std::string_view name, std::optional<int64_t> group_size);

/// What a width must be a multiple of.
int64_t width_unit(const Scheme& scheme);

/// From the module's weight to its parts. `magnitude` is the largest in the layers that share its
/// global scale. The gauge reads the sums of the squared errors and of the squared weights.
TensorEdit quantize_edit(const std::string& module, const Scheme& scheme, float magnitude);

/// The largest magnitude in each of those tensors of the job's result. See `run_scan`.
std::vector<float> find_largest_magnitudes(const CheckpointJob& job,
                                           const std::vector<std::string>& names,
                                           const Execution& execution, const TaskRunner& run_tasks);

/// Adds this layer's transforms and scans.
void add_to_catalog(TaskCatalog& catalog);

}  // namespace graftwork::quant
