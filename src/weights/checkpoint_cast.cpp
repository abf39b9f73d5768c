#include <fmt/format.h>

#include <cmath>
#include <numeric>

#include "graftwork/weights/checkpoint.h"
#include "internal/base/limits.h"
#include "internal/base/message.h"
#include "internal/base/name_filter.h"
#include "internal/quant/config.h"
#include "internal/tensor/rows.h"
#include "weights/checkpoint_transforms.h"

namespace graftwork {
namespace weights {
namespace {

constexpr uint64_t kUsualRun = 4096;

/// The largest float32 that does not round to infinity.
float limit_of(DType dtype) {
  const float of_half = dtype == DType::Float16 ? 0x1.ffep15F : 0x1.ffp127F;
  return dtype == DType::Float32 ? INFINITY : std::nextafter(of_half, 0.0F);
}

TensorMap apply_casting(const TensorMap& inputs, const std::string& settings) {
  const std::string name = inputs.begin()->first;
  const Tensor tensor = inputs.begin()->second;
  const DType dtype = decode_message(settings);
  const int64_t last = tensor.shape().empty() ? 1 : tensor.shape().back();
  const uint64_t width = std::max<uint64_t>(std::gcd(tensor.element_count(), kUsualRun),
                                            last <= limits::kRowElements ? last : 1);
  const uint64_t row_bytes = width * bits_of(dtype) / 8;
  const auto make = [=](uint64_t first, uint64_t count, Bytes out) {
    visit_float_rows(tensor, width, first, count, [&](uint64_t row, std::span<float> values) {
      if (kernels::clamp_floats(values, limit_of(dtype)) != 0) {
        throw Error(
            ErrorCode::InvalidInput,
            fmt::format(
                "has values that are too large for {}; the option `keep_fp32` leaves it as it is",
                name_of(dtype)),
            {}, describe("tensor", name));
      }
      kernels::narrow_floats(values, float_format(dtype).value_or(kernels::FloatFormat()),
                             out.subspan((row - first) * row_bytes, row_bytes));
    });
  };
  return {{name,
           {dtype, tensor.shape(),
            std::make_shared<RowSource>(tensor.element_count() / width, row_bytes, make,
                                        rows_at_once_for(tensor, row_bytes))}}};
}

bool is_mostly_half(const TensorMap& tensors) {
  int64_t balance = 0;
  for (const auto& [name, tensor] : tensors) {
    const int64_t vote = bits_of(tensor.dtype()) == 16 ? 1 : -1;
    balance +=
        float_format(tensor.dtype()) ? vote * static_cast<int64_t>(tensor.element_count()) : 0;
  }
  return balance > 0;
}

}  // namespace

const Transform& casting_transform() {
  static constexpr Transform kCasting = {"cast", apply_casting};
  return kCasting;
}

}  // namespace weights

CheckpointCastPlan plan_cast(const DenseView& input, const CheckpointCastOptions& options) {
  const Checkpoint& checkpoint = input.checkpoint;
  if (!float_format(options.dtype)) {
    throw Error(ErrorCode::InvalidArgument,
                "a checkpoint cannot be cast to " + name_of(options.dtype));
  }
  quant::require_unquantized(checkpoint);
  const bool spares_float32 = options.keep_sensitive && weights::is_mostly_half(checkpoint.tensors);
  NameFilter filter({}, options.keep);
  CheckpointCastPlan result;
  for (const auto& [name, tensor] : checkpoint.tensors) {
    const bool is_selected = filter.selects(name, name.substr(0, name.rfind('.')));
    if (!float_format(tensor.dtype()) || tensor.dtype() == options.dtype) {
      continue;
    }
    if (!is_selected || (spares_float32 && tensor.dtype() == DType::Float32)) {
      result.report.kept.push_back(name);
    } else {
      result.report.converted.push_back(name);
      result.plan.edits.push_back(
          {&weights::casting_transform(), {name}, encode_message(options.dtype)});
    }
  }
  for (const std::string& pattern : filter.unmatched_patterns()) {
    result.report.warnings.push_back(fmt::format("'{}' matches no tensor", pattern));
  }
  if (checkpoint.config) {
    result.plan.config = quant::with_dtype(*checkpoint.config, options.dtype);
  }
  return result;
}

}  // namespace graftwork
