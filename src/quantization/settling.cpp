#include <algorithm>
#include <cmath>
#include <numeric>

#include "internal/calibration/patches.h"
#include "internal/calibration/rounding.h"
#include "internal/quant/lazy_matrix.h"
#include "quantization/calibrating.h"

namespace graftwork::quantization {

using calibration::as_block;
using calibration::Block;
using calibration::floats_of;

namespace {

constexpr int64_t kExamplePatches = 64;
constexpr float kLargestBiasCode = 0x1p28F;

int64_t groups_of(const Weight& weight) {
  const auto groups = weight.uses.front().node->attribute_or<int64_t>("group", 1);
  return weight.kind == Kind::Convolution ? groups : 1;
}

/// Some vectors that the rows of the matrix meet, with those of a convolution's groups side by
/// side.
Floats example_vectors(const Weight& weight, const Observation* seen) {
  if (seen == nullptr || !seen->example) {
    return {};
  }
  Floats values = floats_of(*seen->example);
  const Shape& shape = seen->example->shape();
  if (weight.kind == Kind::Product && !seen->lows.empty()) {
    return values;
  }
  const Shape kernel(weight.seen.shape().begin() + 2, weight.seen.shape().end());
  const std::vector<Shape> sources =
      weight.kind == Kind::Convolution
          ? calibration::patch_sources(*weight.uses.front().node, kernel, shape)
          : std::vector<Shape>();
  const int64_t steps = sources.empty() ? 0 : std::ssize(sources.front());
  const int64_t count = std::min(kExamplePatches, steps);
  Floats patches;
  for (int64_t index = 0; index < count; ++index) {
    const int64_t step = (index * steps + index * 37 % steps) / count;  // Off the picture's edge.
    for (int64_t channel = 0; channel < shape[1]; ++channel) {
      for (const Shape& tap : sources) {
        const int64_t plane = std::ssize(values) / shape[1];
        patches.push_back(tap[step] < 0 ? 0 : values[channel * plane + tap[step]]);
      }
    }
  }
  return patches;
}

Floats rounded_inputs(const Calibration& state, const Weight& weight, Floats vectors) {
  for (size_t index = 0; !weight.factors.empty() && index < vectors.size(); ++index) {
    vectors[index] /= weight.factors[index % weight.factors.size()];
  }
  if (weight.precision.inputs == Inputs::Static && !vectors.empty()) {
    const Weight::Use& use = weight.uses.front();
    const InputGrid input(*state.recipe,
                          weight.kind == Kind::Product ? use.range : state.ranges.at(use.input),
                          weight.seen.dtype());
    quant::round_rows(input.grid, {{input.step}, {input.zero}}, std::ssize(vectors), vectors);
  } else if (const int64_t group = weight.precision.grid.group;
             group != 0 && !state.recipe->is_for_tensorrt() && !vectors.empty()) {
    const quant::Grid blocks = {.group = group};  // As MatMulNBits rounds them.
    quant::round_rows(blocks, quant::fit_rows(blocks, vectors, weight.width()), weight.width(),
                      vectors);
  }
  return vectors;
}

Floats rows_of(const Tensor& matrix, int64_t first, int64_t count) {
  const uint64_t row_bytes = matrix.byte_size() / matrix.shape()[0];
  return floats_of({matrix.dtype(),
                    {count, matrix.shape()[1]},
                    slice_source(matrix.source(), first * row_bytes, count * row_bytes)});
}

/// The order in which the kernels sum, and so pair the weights.
Floats with_channels_innermost(const Weight& weight, const Block& rows) {
  Floats values(rows.data, rows.row(rows.rows));
  const int64_t channels = weight.kind == Kind::Convolution ? weight.seen.shape()[1] : rows.columns;
  const int64_t taps = rows.columns / channels;
  for (int64_t row = 0; taps != 1 && row < rows.rows; ++row) {
    for (int64_t channel = 0; channel < channels; ++channel) {
      for (int64_t tap = 0; tap < taps; ++tap) {
        values[row * rows.columns + tap * channels + channel] = rows.row(row)[channel * taps + tap];
      }
    }
  }
  return values;
}

class Settler {
 public:
  Settler(const Calibration& state, Weight& weight)
      : state_(&state),
        weight_(&weight),
        width_(weight.width()),
        group_rows_(weight.outputs() / groups_of(weight)),
        inputs_(example_vectors(weight, state.observations.of_input(weight, weight.uses.front()))),
        rounded_inputs_(rounded_inputs(state, weight, inputs_)) {}

  void add(int64_t first, const Block& rows) {
    const quant::Grid& grid = weight_->precision.grid;
    const std::span values(rows.data, rows.row(rows.rows));
    const bool is_changed = weight_->solved || !weight_->factors.empty();
    Floats original = is_changed ? rows_of(weight_->as_matrix(weight_->seen), first, rows.rows)
                                 : Floats(values.begin(), values.end());
    quant::require_finite(weight_->name, original);
    quant::Scales scales;
    if (weight_->steps) {
      scales.steps = rows_of(*weight_->steps, first, rows.rows);
      scales.zeros = weight_->zeros ? rows_of(*weight_->zeros, first, rows.rows) : Floats();
    } else {
      scales = quant::fit_rows(grid, with_channels_innermost(*weight_, rows), width_);
      make_room_for_bias(*state_, *weight_, first, scales.steps);
      std::ranges::copy(scales.steps, std::back_inserter(fitted_.steps));
      std::ranges::copy(scales.zeros, std::back_inserter(fitted_.zeros));
    }
    quant::round_rows(grid, scales, width_, values);
    for (int64_t row = 0; row < rows.rows;) {
      const int64_t count = std::min(rows.rows - row, group_rows_ - (first + row) % group_rows_);
      const Block before = as_block(original, width_).part(row, 0, count, width_);
      correct_biases(first + row, before, rows.part(row, 0, count, width_));
      measure(first + row, before, rows.part(row, 0, count, width_));
      row += count;
    }
  }

  void finish(TensorStore& store) && {
    const Shape shape = {weight_->outputs(), weight_->precision.grid.groups_in(width_)};
    if (!weight_->steps && weight_->precision.grid.has_zeros()) {
      weight_->zeros = store.keep(calibration::tensor_of(std::move(fitted_.zeros), shape));
    }
    if (!weight_->steps) {
      weight_->steps = store.keep(calibration::tensor_of(std::move(fitted_.steps), shape));
    }
    weight_->error = energy_ > 0 ? std::sqrt(loss_ / energy_) : 0;
  }

 private:
  float unscaled(const float* row, int64_t column) const {
    return weight_->factors.empty() ? row[column] : row[column] / weight_->factors[column];
  }

  /// Rounding the weights shifts each output by their errors times the mean input.
  void correct_biases(int64_t first, const Block& before, const Block& after) {
    if (weight_->precision.inputs != Inputs::Static || weight_->solved ||
        weight_->kind != Kind::Convolution) {
      return;
    }
    const int64_t channels = weight_->seen.shape()[1];
    for (Weight::Use& use : weight_->uses) {
      const Floats& means = state_->observations.of_input(*weight_, use)->means;
      if (std::ssize(means) != channels * groups_of(*weight_)) {
        continue;
      }
      Floats spread;
      for (int64_t column = 0; column < width_; ++column) {
        spread.push_back(means[first / group_rows_ * channels + column / (width_ / channels)]);
      }
      for (int64_t row = 0; row < before.rows; ++row) {
        use.bias_correction.push_back(
            std::transform_reduce(spread.begin(), spread.end(), before.row(row), 0.0F) -
            std::transform_reduce(spread.begin(), spread.end(), after.row(row), 0.0F));
      }
    }
  }

  /// The rows are of one group. Without examples, the weights themselves are compared.
  void measure(int64_t first, const Block& before, const Block& after) {
    if (inputs_.empty()) {
      for (int64_t row = 0; row < before.rows; ++row) {
        for (int64_t column = 0; column < width_; ++column) {
          compare(before.row(row)[column], unscaled(after.row(row), column));
        }
      }
      return;
    }
    const auto results = [&](Floats& inputs, const Block& weights) {
      const Block all = as_block(inputs, width_ * groups_of(*weight_));
      Floats products(weights.rows * all.rows);
      multiply_by_transpose(weights, all.part(0, first / group_rows_ * width_, all.rows, width_),
                            as_block(products, all.rows));
      return products;
    };
    const Floats expected = results(inputs_, before);
    const Floats actual = results(rounded_inputs_, after);
    const Floats& correction = weight_->uses.front().bias_correction;
    const size_t count = expected.size() / before.rows;
    for (size_t index = 0; index < expected.size(); ++index) {
      compare(expected[index],
              actual[index] + (correction.empty() ? 0 : correction[first + index / count]));
    }
  }

  void compare(double expected, double actual) {
    energy_ += expected * expected;
    loss_ += (actual - expected) * (actual - expected);
  }

  const Calibration* state_;
  Weight* weight_;
  int64_t width_;
  int64_t group_rows_;
  Floats inputs_;
  Floats rounded_inputs_;
  quant::Scales fitted_;
  double energy_ = 0;
  double loss_ = 0;
};

}  // namespace

void make_room_for_bias(const Calibration& state, const Weight& weight, int64_t first_row,
                        std::span<float> steps) {
  if (state.recipe->is_for_tensorrt() || weight.kind != Kind::Convolution ||
      weight.precision.inputs != Inputs::Static) {
    return;
  }
  for (const Weight::Use& use : weight.uses) {
    const float input_step =
        InputGrid(*state.recipe, state.ranges.at(use.input), DType::Float32).step;
    const std::optional<Tensor>& bias = state.facts->fact(use.node->input(2)).constant;
    const Floats values = bias ? floats_of(*bias) : Floats(weight.outputs());
    for (size_t row = 0; row < steps.size(); ++row) {
      steps[row] = std::max(steps[row],
                            std::abs(values.at(first_row + row)) / input_step / kLargestBiasCode);
    }
  }
}

void settle_weight(Calibration& state, Weight& weight) {
  Settler settler(state, weight);
  for_each_part(weight.prepared(), std::bind_front(&Settler::add, &settler));
  std::move(settler).finish(state.store);
}

}  // namespace graftwork::quantization
