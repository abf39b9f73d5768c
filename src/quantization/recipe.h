#pragma once

#include "internal/quant/stored_grid.h"
#include "quantization/weights.h"

namespace graftwork::quantization {

enum class Scheme : uint8_t { W4A16, W4A16Asym, W8A16, W8A8, Fp8 };

/// The options, checked and with their defaults.
struct Recipe {
  explicit Recipe(const QuantizeModelOptions& options);

  std::string name;
  Scheme scheme;
  Target target;
  std::optional<int64_t> group_size;
  bool has_samples;
  Rounding rounding = Rounding::Nearest;
  std::optional<RangeMethod> ranges;
  std::optional<double> smoothing;

  bool is_for_tensorrt() const { return target == Target::TensorRt; }
  bool has_four_bits() const { return scheme == Scheme::W4A16 || scheme == Scheme::W4A16Asym; }

  /// Whether the inputs get their ranges from samples.
  bool is_static() const;

  /// The same with 8-bit weights and float inputs.
  Recipe widened() const;

  /// The nearest to the scheme that the target runs that layer in. Nothing if it stays float.
  std::optional<Precision> precision_for(const Weight& weight, const Inference& facts) const;

  /// Gives the weight the precision and the scales that hold those codes. False if none does.
  bool keep_codes(const quant::StoredGrid& stored, Weight& weight) const;

  /// The oldest opset that can say the weight's form.
  int64_t opset_for(const Weight& weight) const;
};

/// How a layer's input is rounded: to (code - zero) * step.
struct InputGrid {
  InputGrid(const Recipe& recipe, const Range& range, DType float_type);

  quant::Grid grid;
  DType dtype;
  float step = 1;
  float zero = 0;
};

}  // namespace graftwork::quantization
