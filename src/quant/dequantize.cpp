#include "graftwork/quant/dequantize.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <set>

#include "internal/formats/safetensors/model_facts.h"
#include "internal/formats/safetensors/names.h"
#include "internal/quant/config.h"
#include "internal/sparse/transforms.h"
#include "internal/tensor/rows.h"
#include "quant/parts.h"

namespace graftwork {
namespace quant {
namespace {

// What a dense model has no use for: the scales of activations and of the cache, and what is left
// of a weight that was stored dense.
constexpr auto kNeedlessParameters = std::to_array<std::string_view>(
    {"weight_shape", "weight_scale", "weight_zero_point", "weight_g_idx", "weight_global_scale",
     "input_scale", "input_zero_point", "input_global_scale", "output_scale", "output_zero_point",
     "activation_scale", "q_scale", "k_scale", "v_scale", "k_zero_point", "v_zero_point"});

std::string describe_format(const StoredMatrix& stored) {
  using kernels::CodeFormat;
  const bool is_float = stored.format == CodeFormat::Float8 || stored.format == CodeFormat::Float4;
  std::string codes = fmt::format("{}{}", is_float ? "fp" : "int", bits_of(stored.format));
  if (stored.format == CodeFormat::Float4) {
    return stored.global_scale.empty() ? "mxfp4" : "nvfp4";
  }
  codes += stored.zeros.empty() ? "" : " with zero points";
  if (stored.group_columns >= stored.columns() && stored.group_rows == 1) {
    return codes + " by channel";
  }
  if (stored.group_rows == 1) {
    return fmt::format("{} in groups of {}", codes, stored.group_columns);
  }
  return stored.group_rows >= stored.rows() && stored.group_columns >= stored.columns()
             ? codes + " by tensor"
             : fmt::format("{} in blocks of {} x {}", codes, stored.group_rows,
                           stored.group_columns);
}

}  // namespace
}  // namespace quant

DequantizePlan plan_dequantize(const DenseView& input, const DequantizeOptions& options) {
  using namespace quant;
  const Checkpoint& checkpoint = input.checkpoint;
  DequantizePlan result = {.report = {.method = quantization_method_of(checkpoint.config)}};
  const std::optional<DType> dtype =
      options.dtype ? options.dtype : declared_dtype(checkpoint.config);
  if (dtype && !float_format(*dtype)) {
    throw Error(ErrorCode::InvalidArgument, "a weight cannot be dequantized to " + name_of(*dtype));
  }
  TensorMap rest = checkpoint.tensors;
  for (StoredMatrix& stored : find_stored_matrices(checkpoint)) {
    const bool is_of_the_model = float_format(stored.dtype) && !stored.scales.ends_with("_inv");
    stored.dtype = dtype.value_or(is_of_the_model ? stored.dtype : DType::BFloat16);
    QuantizedWeight& weight =
        result.report.weights.emplace_back(stored.name, describe_format(stored));
    for (const std::string& part : result.plan.edits.emplace_back(decode_edit(stored)).inputs) {
      weight.stored_bytes += checkpoint.tensors.at(part).byte_size();
      rest.erase(part);
    }
  }
  const bool was_quantized = !result.report.weights.empty() || !result.report.method.empty();
  for (const auto& [name, tensor] : TensorMap(rest)) {
    if (was_quantized && std::ranges::count(kNeedlessParameters, last_component(name)) != 0) {
      result.plan.edits.push_back(sparse::skip_edit(name));
      rest.erase(name);
    }
  }
  if (const std::string left = find_quantized_tensor(rest); !left.empty()) {
    throw Error(ErrorCode::Unsupported,
                "cannot be dequantized: it has no scales that Graftwork knows", checkpoint.path,
                describe("tensor", left));
  }
  if (checkpoint.config) {
    const ModelConfig dense = without_quantization(*checkpoint.config);
    result.plan.config = options.dtype && was_quantized ? with_dtype(dense, *options.dtype) : dense;
  }
  if (!was_quantized) {
    result.report.warnings.emplace_back("nothing is quantized");
  }
  return result;
}

DequantizePlan plan_dequantize_if_known(const DenseView& input) {
  try {
    return plan_dequantize(input);
  } catch (const Error&) {
    return {};
  }
}

}  // namespace graftwork
