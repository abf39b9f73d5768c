#include "internal/quant/solved_parts.h"

#include "internal/base/checked.h"
#include "internal/formats/safetensors/names.h"
#include "internal/tensor/cast.h"
#include "internal/tensor/rows.h"

namespace graftwork::quant {
namespace {

/// A word has those of eight rows.
Tensor packed_zeros(const Tensor& zeros) {
  constexpr uint64_t kInAWord = 8;
  const uint64_t rows = zeros.shape()[0];
  const uint64_t groups = zeros.shape()[1];
  const auto make = [=](uint64_t first, uint64_t count, Bytes out) {
    std::ranges::fill(out, std::byte());
    const uint64_t top = first * kInAWord;
    visit_float_rows(zeros, groups, top, std::min(count * kInAWord, rows - top),
                     [&](uint64_t row, std::span<float> values) {
                       for (uint64_t group = 0; group < groups; ++group) {
                         const auto code = static_cast<unsigned>(values[group] + 8);
                         out[((row - top) / kInAWord * groups + group) * 4 + row % kInAWord / 2] |=
                             static_cast<std::byte>(code << row % 2 * 4);
                       }
                     });
  };
  const uint64_t words = divide_up(rows, kInAWord);
  return {DType::Int32,
          {static_cast<int64_t>(words), zeros.shape()[1]},
          std::make_shared<RowSource>(words, 4 * groups, make)};
}

}  // namespace

Grid grid_for(const Scheme& scheme, DType weight_type) {
  const bool is_float8 = scheme.codes == kernels::CodeFormat::Float8;
  const auto half = static_cast<float>(1U << (bits_of(scheme.codes) - 1));
  return {
      scheme.codes,
      scheme.rule == kernels::ScaleRule::Asymmetric ? Grid::Rule::Asymmetric : Grid::Rule::Positive,
      is_float8 ? -448 : -half,
      is_float8 ? 448 : half - 1,
      scheme.group_size,
      weight_type};
}

TensorMap solved_parts(const std::string& name, const Scheme& scheme, const Grid& grid,
                       const Tensor& matrix, const Tensor& steps,
                       const std::optional<Tensor>& zeros,
                       const std::shared_ptr<RecentParts>& recent) {
  const std::string module = module_of_weight(name).value_or(name);
  const SourcePtr codes = quantize_lazily(name, matrix, grid, {}, steps, zeros, recent).codes;
  const int64_t rows = matrix.shape()[0];
  TensorMap parts = {{module + ".weight_scale", cast_tensor(steps, grid.scale_type)}};
  if (scheme.is_packed()) {
    parts[module + ".weight_packed"] = {
        DType::Int32, {rows, static_cast<int64_t>(codes->size()) / rows / 4}, codes};
    parts[module + ".weight_shape"] = Tensor::from_integers(matrix.shape());
  } else {
    parts[name] = {scheme.codes == kernels::CodeFormat::Int8 ? DType::Int8 : DType::Float8E4M3FN,
                   matrix.shape(), codes};
  }
  if (zeros) {
    parts[module + ".weight_zero_point"] = packed_zeros(*zeros);
  }
  return parts;
}

}  // namespace graftwork::quant
