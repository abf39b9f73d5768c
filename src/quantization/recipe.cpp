#include "quantization/recipe.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "graftwork/tensor/measure.h"
#include "internal/quant/scheme.h"
#include "internal/tensor/view.h"

namespace graftwork::quantization {
namespace {

using kernels::CodeFormat;
using quant::Grid;

constexpr std::array<std::string_view, 5> kSchemeNames = {"w4a16", "w4a16-asym", "w8a16", "w8a8",
                                                          "fp8"};
constexpr int64_t kLargestGroup = 256;
constexpr int64_t kOnnxRuntimeGroup = 32;
constexpr int64_t kTensorRtGroup = 128;
constexpr int64_t kSmallestTensorRtGroup = 64;

constexpr double kUsualAlpha = 0.5;

constexpr Grid kInt8Rows = {};
constexpr Grid kFloat8Rows = {.codes = CodeFormat::Float8, .least = -448, .most = 448};

Error misuse(const std::string& cause) { return {ErrorCode::InvalidArgument, cause}; }

Scheme find_scheme(const std::string& name) {
  const auto* const found = std::ranges::find(kSchemeNames, quant::plain_scheme_name(name));
  if (found == kSchemeNames.end()) {
    throw misuse(fmt::format("'{}' is none of the schemes for ONNX models, {}", name,
                             fmt::join(kSchemeNames, ", ")));
  }
  return static_cast<Scheme>(found - kSchemeNames.begin());
}

void check_scheme(const Recipe& recipe) {
  const bool has_groups = recipe.has_four_bits() || recipe.scheme == Scheme::W8A16;
  const int64_t size = recipe.group_size.value_or(kLargestGroup);
  if (recipe.group_size && !has_groups) {
    throw misuse(
        fmt::format("{} has one scale for each output, so the option `group_size` does not apply",
                    recipe.name));
  }
  if (size < quant::kSmallestGroup || size > kLargestGroup ||
      !std::has_single_bit(static_cast<uint64_t>(size))) {
    throw misuse("for an ONNX model, the option `group_size` takes 16, 32, 64, 128 or 256");
  }
  if (recipe.is_for_tensorrt() && recipe.scheme == Scheme::W4A16Asym) {
    throw misuse("TensorRT takes no zero points; use w4a16");
  }
  if (recipe.is_for_tensorrt() && !has_groups && !recipe.has_samples) {
    throw misuse(
        fmt::format("TensorRT needs the ranges of the inputs for {}; give the option "
                    "`calibration`, or quantize the weights alone with w8a16 or w4a16",
                    recipe.name));
  }
}

void check_methods(const Recipe& recipe, const QuantizeModelOptions& options) {
  const CalibrationOptions& calibration = options.calibration;
  const bool treats_inputs = options.ranges || options.smoothing || options.asks_for_smoothing;
  if (!recipe.has_samples &&
      (recipe.rounding != Rounding::Nearest || treats_inputs || calibration.max_error)) {
    throw misuse(
        "the option `method`, the option `smoothing` and the option `max_error` need the option "
        "`calibration`");
  }
  if (!recipe.is_static() && treats_inputs) {
    throw misuse(
        fmt::format("{} leaves the inputs in float here, so they have no ranges to choose "
                    "or to smooth",
                    recipe.name));
  }
  if (recipe.rounding == Rounding::Awq && !recipe.has_four_bits() &&
      recipe.scheme != Scheme::W8A16) {
    throw misuse("awq is for w4a16 and w8a16; use gptq or smoothquant");
  }
  if (recipe.scheme == Scheme::Fp8 &&
      (recipe.ranges == RangeMethod::Entropy || recipe.ranges == RangeMethod::Mse)) {
    throw misuse("entropy and mse are for even steps, which fp8 lacks; use minmax or percentile");
  }
  if (const double alpha = recipe.smoothing.value_or(0); !(alpha >= 0 && alpha <= 1)) {
    throw misuse("the option `smoothing` takes a number from 0 to 1");
  }
  if (options.pruning && (recipe.rounding != Rounding::Gptq || calibration.max_error)) {
    throw misuse("pruning shares a sweep only with gptq, and without an error budget");
  }
}

Precision in_groups(int bits, Grid::Rule rule, int64_t group, DType scale_type) {
  return {fmt::format("w{}a16{}/{}", bits, rule == Grid::Rule::Asymmetric ? "-asym" : "", group),
          quant::block_grid(bits, group, scale_type, rule)};
}

/// The largest group from `usual` down to `smallest` that divides the width; 0 if none does.
int64_t dividing_group(int64_t width, int64_t usual, int64_t smallest) {
  while (usual >= smallest && width % usual != 0) {
    usual /= 2;
  }
  return usual >= smallest ? usual : 0;
}

std::optional<Precision> on_onnx_runtime(const Recipe& recipe, const Weight& weight,
                                         const Inference& facts) {
  const DType scale_type = weight.seen.dtype() == DType::Float16 ? DType::Float16 : DType::Float32;
  const int bits = recipe.has_four_bits() ? 4 : 8;
  const int64_t group = recipe.group_size.value_or(kOnnxRuntimeGroup);
  if (weight.kind == Kind::Table) {
    const int64_t fitting = dividing_group(weight.width(), group, quant::kSmallestGroup);
    return fitting != 0
               ? std::optional(in_groups(bits, Grid::Rule::SignedExtreme, fitting, scale_type))
               : std::nullopt;
  }
  if (recipe.scheme == Scheme::Fp8) {
    return Precision{"fp8a16", kFloat8Rows};
  }
  if (recipe.scheme != Scheme::W8A8 && weight.kind == Kind::Product) {
    const bool has_zeros = recipe.scheme == Scheme::W4A16Asym;
    return in_groups(bits, has_zeros ? Grid::Rule::Asymmetric : Grid::Rule::SignedExtreme, group,
                     scale_type);
  }
  const auto has_fixed_bias = [&](const Weight::Use& use) {
    return use.node->input(2) == nullptr || facts.fact(use.node->input(2)).constant;
  };
  const bool has_kernel =
      weight.kind == Kind::Product || (weight.kind == Kind::Convolution && recipe.has_samples &&
                                       std::ranges::all_of(weight.uses, has_fixed_bias));
  if (recipe.scheme != Scheme::W8A8 || !has_kernel) {
    return Precision{"w8a16", kInt8Rows};
  }
  return Precision{recipe.has_samples ? "w8a8" : "w8a8-dynamic",
                   {.limits_pairs = true},
                   recipe.has_samples ? Inputs::Static : Inputs::Dynamic};
}

std::optional<Precision> on_tensorrt(const Recipe& recipe, const Weight& weight) {
  if (weight.kind == Kind::Table) {
    return std::nullopt;
  }
  Grid rows = recipe.scheme == Scheme::Fp8 ? kFloat8Rows : kInt8Rows;
  rows.scale_type = weight.seen.dtype();
  if (recipe.is_static()) {
    return Precision{recipe.name, rows, Inputs::Static};
  }
  const int64_t group = dividing_group(weight.width(), recipe.group_size.value_or(kTensorRtGroup),
                                       recipe.group_size.value_or(kSmallestTensorRtGroup));
  const bool fills_bytes = !weight.has_inputs_first || weight.outputs() % 2 == 0;
  if (weight.kind != Kind::Product || group == 0 ||
      (recipe.has_four_bits() ? !fills_bytes : !recipe.group_size)) {
    return Precision{"w8a16", rows};
  }
  Precision blocked =
      in_groups(recipe.has_four_bits() ? 4 : 8, Grid::Rule::Positive, group, rows.scale_type);
  blocked.grid.codes = recipe.has_four_bits() ? CodeFormat::OffsetInt4 : CodeFormat::Int8;
  return blocked;
}

}  // namespace

Recipe::Recipe(const QuantizeModelOptions& options)
    : name(quant::plain_scheme_name(options.scheme)),
      scheme(find_scheme(options.scheme)),
      target(options.target),
      group_size(options.group_size),
      has_samples(!options.calibration.samples.empty()),
      ranges(options.ranges),
      smoothing(options.smoothing) {
  const bool solves = has_samples && (has_four_bits() || options.pruning);
  rounding = options.rounding.value_or(solves ? Rounding::Gptq : Rounding::Nearest);
  if (scheme == Scheme::Fp8 && !smoothing) {
    smoothing = options.asks_for_smoothing ? kUsualAlpha : 0;
  }
  check_scheme(*this);
  check_methods(*this, options);
}

bool Recipe::is_static() const {
  return has_samples && (scheme == Scheme::W8A8 || (scheme == Scheme::Fp8 && is_for_tensorrt()));
}

Recipe Recipe::widened() const {
  Recipe wider = *this;
  wider.scheme = Scheme::W8A16;
  wider.rounding = Rounding::Nearest;
  wider.group_size = is_for_tensorrt() ? std::nullopt : group_size;
  return wider;
}

std::optional<Precision> Recipe::precision_for(const Weight& weight, const Inference& facts) const {
  return is_for_tensorrt() ? on_tensorrt(*this, weight) : on_onnx_runtime(*this, weight, facts);
}

bool Recipe::keep_codes(const quant::StoredGrid& stored, Weight& weight) const {
  const bool has_rows =
      stored.is_float8 || (is_for_tensorrt() && stored.bits == 8 && stored.group == 0);
  const int64_t span = stored.group != 0 ? stored.group : weight.width();
  const int64_t size = dividing_group(span, kTensorRtGroup, quant::kSmallestGroup);
  const DType dtype = weight.seen.dtype();
  const DType scale_type =
      is_for_tensorrt() || (dtype == DType::Float16 && !has_rows) ? dtype : DType::Float32;
  if (weight.kind != Kind::Product || weight.turns_origin || (!has_rows && size == 0) ||
      (is_for_tensorrt() &&
       (stored.zeros || summarize_tensor(stored.steps).min <= 0 ||
        (!has_rows && (weight.width() % size != 0 || weight.outputs() % 2 != 0))))) {
    return false;
  }
  const int bits = static_cast<int>(stored.bits);
  const Grid::Rule rule = stored.zeros ? Grid::Rule::Asymmetric : Grid::Rule::Positive;
  weight.precision = has_rows ? Precision{stored.is_float8 ? "fp8a16" : "w8a16",
                                          stored.is_float8 ? kFloat8Rows : kInt8Rows}
                              : in_groups(bits, rule, size, scale_type);
  Grid& grid = weight.precision.grid;
  grid.scale_type = scale_type;
  grid.codes =
      is_for_tensorrt() && grid.codes == CodeFormat::OffsetInt8 ? CodeFormat::Int8 : grid.codes;
  const quant::StoredGrid regrouped = has_rows ? stored : stored.in_groups_of(size);
  weight.solved =
      weight.has_inputs_first ? transpose_tensor(stored.values, Shape{1, 0}) : stored.values;
  weight.steps = regrouped.steps;
  weight.zeros = regrouped.zeros;
  return true;
}

int64_t Recipe::opset_for(const Weight& weight) const {
  const auto& [precision_name, grid, inputs] = weight.precision;
  const bool is_float8 = grid.codes == CodeFormat::Float8;
  if (is_for_tensorrt() && (is_float8 || grid.group != 0)) {
    return 21;
  }
  if (is_float8 || (is_for_tensorrt() && grid.scale_type != DType::Float32)) {
    return 19;
  }
  if (is_for_tensorrt() || (inputs == Inputs::Static && weight.kind == Kind::Convolution)) {
    return 13;
  }
  return inputs == Inputs::Float ? 7 : 11;
}

InputGrid::InputGrid(const Recipe& recipe, const Range& range, DType float_type)
    : grid(recipe.scheme == Scheme::Fp8 ? kFloat8Rows : kInt8Rows),
      dtype(recipe.scheme == Scheme::Fp8 ? DType::Float8E4M3FN : DType::Int8) {
  if (recipe.is_for_tensorrt()) {
    grid.scale_type = float_type;
  } else {
    grid = {.rule = Grid::Rule::Asymmetric, .least = -128, .most = 127};
    dtype = DType::UInt8;
  }
  quant::fit_scales(grid, {&range.low, 1}, {&range.high, 1}, {&step, 1}, {&zero, 1});
  // ONNX Runtime fuses a Clip only if the codes stay inside its bounds.
  if (dtype == DType::UInt8 && range.low == 0 && range.high > 0 && step * 255 > range.high) {
    step = std::nextafter(step, 0.0F);
  }
}

}  // namespace graftwork::quantization
