#include "calibration/moments.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "internal/base/text.h"
#include "internal/calibration/patches.h"

namespace graftwork::calibration {
namespace {

constexpr int64_t kPatchesAtOnce = 1024;
constexpr int64_t kOutputsAtOnce = 1024;

/// `channels` are one group's of one sample. A patch is a column, with its channels innermost.
void add_patches(const Block& channels, const std::vector<Shape>& sources, const Block& sum,
                 Floats& storage) {
  const auto steps = std::ssize(sources.front());
  for (int64_t first = 0; first < steps; first += kPatchesAtOnce) {
    const int64_t count = std::min(kPatchesAtOnce, steps - first);
    storage.resize(sum.rows * count);
    const Block patches = as_block(storage, count);
    for (int64_t feature = 0; feature < sum.rows; ++feature) {
      const float* const channel = channels.row(feature % channels.rows);
      const auto places = sources[feature / channels.rows].begin() + first;
      std::transform(places, places + count, patches.row(feature),
                     [&](int64_t place) { return place < 0 ? 0 : channel[place]; });
    }
    add_outer_products(patches, true, sum);
  }
}

Error misfit(const Layer::Use& use, const Shape& shape) {
  return {ErrorCode::InvalidInput,
          "cannot take an input of " + format_shape(shape),
          {},
          describe(*use.node)};
}

void add_convolution(const Layer& layer, const Layer::Use& use, Floats& input, const Shape& shape,
                     const Block& sums) {
  const int64_t width = layer.input_width();
  const int64_t channels = width / static_cast<int64_t>(count_elements(layer.kernel));
  const std::vector<Shape> sources = patch_sources(*use.node, layer.kernel, shape);
  if (sources.empty() || shape[1] != channels * layer.groups) {
    throw misfit(use, shape);
  }
  const Block planes = as_block(input, std::ssize(input) / (shape[0] * shape[1]));
  Floats storage;
  for (int64_t part = 0; part < shape[0] * layer.groups; ++part) {
    add_patches(planes.part(part * channels, 0, channels, planes.columns), sources,
                sums.part(part % layer.groups * width, 0, width, width), storage);
  }
}

/// Moves the other rows up. Padding has become zeros, and is often most of a batch.
Block without_zero_rows(const Block& rows) {
  int64_t kept = 0;
  for (int64_t row = 0; row < rows.rows; ++row) {
    const std::span values(rows.row(row), rows.columns);
    if (std::ranges::any_of(values, [](float value) { return value != 0; })) {
      std::memmove(rows.row(kept++), values.data(), values.size_bytes());
    }
  }
  return rows.part(0, 0, kept, rows.columns);
}

void add_product(const Layer& layer, const Layer::Use& use, Floats& input, const Shape& shape,
                 const Block& sum) {
  const int64_t width = layer.input_width();
  const bool sums_last = use.sums_last_axis || shape.size() == 1;
  if (shape.empty() || shape[shape.size() - (sums_last ? 1 : 2)] != width) {
    throw misfit(use, shape);
  }
  const Block rows = as_block(input, shape.back());
  if (sums_last) {
    add_outer_products(without_zero_rows(rows), false, sum);
    return;
  }
  for (int64_t first = 0; first < rows.rows; first += width) {
    add_outer_products(rows.part(first, 0, width, rows.columns), true, sum);
  }
}

Floats zero_moments(const Layer& layer) {
  const uint64_t count = count_elements({layer.groups, layer.input_width(), layer.input_width()});
  try {
    return Floats(count);
  } catch (const std::bad_alloc&) {
    throw Error(ErrorCode::LimitExceeded,
                "needs " + format_bytes(count * sizeof(float)) +
                    " of memory for its statistics; leave it out with the option `exclude`",
                {}, describe("tensor", layer.label.name));
  }
}

}  // namespace

Moments::Moments(const Layer& layer) : layer_(&layer), sums_(zero_moments(layer)) {}

bool Moments::add(const Layer::Use& use, const Activation& batch) {
  Floats input = floats_of(batch.values);
  const Shape& shape = batch.values.shape();
  if (input.empty()) {
    return true;
  }
  if (shape.size() <= layer_->kernel.size()) {
    throw misfit(use, shape);
  }
  const bool is_product = layer_->kernel.empty();
  const size_t from_end = use.sums_last_axis || shape.size() == 1 ? 1 : 2;
  const auto padding = find_padding(batch, input, is_product ? shape.size() - from_end : 1);
  for (size_t index = 0; padding && index < padding->size(); ++index) {
    input[index] = (*padding)[index] ? 0 : input[index];
  }
  const Block sums = as_block(sums_, layer_->input_width());
  (is_product ? add_product : add_convolution)(*layer_, use, input, shape, sums);
  for (int64_t row = 0; row < sums.rows; ++row) {
    if (!std::isfinite(sums.row(row)[row % sums.columns])) {
      throw Error(ErrorCode::InvalidInput,
                  "gets NaN, infinite or huge values from the calibration samples", {},
                  describe(*use.node));
    }
  }
  return padding.has_value();
}

Floats Moments::finish() && {
  const Block sums = as_block(sums_, layer_->input_width());
  for (int64_t row = 0; row < sums.rows; ++row) {
    const int64_t own = row % sums.columns;
    for (int64_t column = 0; column < own; ++column) {
      sums.row(row)[column] = sums.row(row - own + column)[own];
    }
  }
  return std::move(sums_);
}

void for_each_group(const Layer& layer, Floats& matrix, Floats& moments,
                    const std::function<void(const Block& weights, const Block& moments)>& work) {
  const int64_t width = layer.input_width();
  const Block rows = as_block(matrix, width);
  const int64_t height = rows.rows / layer.groups;
  for (int64_t group = 0; group < layer.groups; ++group) {
    work(rows.part(group * height, 0, height, width),
         as_block(moments, width).part(group * width, 0, width, width));
  }
}

double output_energy(const Block& weights, const Block& moments) {
  Floats storage(std::min(weights.rows, kOutputsAtOnce) * weights.columns);
  double energy = 0;
  for (int64_t first = 0; first < weights.rows; first += kOutputsAtOnce) {
    const int64_t count = std::min(weights.rows - first, kOutputsAtOnce);
    const Block rows = weights.part(first, 0, count, weights.columns);
    multiply(1, rows, moments, 0, {storage.data(), count, weights.columns, weights.columns});
    energy = std::inner_product(rows.data, rows.row(count), storage.data(), energy);
  }
  return std::max(energy, 0.0);
}

double layer_error(const Layer& layer, const Tensor& stored, Floats& moments) {
  const auto energy_of = [&](Floats& matrix) {
    double sum = 0;
    for_each_group(layer, matrix, moments, [&](const Block& weights, const Block& own_moments) {
      sum += output_energy(weights, own_moments);
    });
    return sum;
  };
  Floats original = layer.as_matrix(layer.original);
  Floats change = layer.as_matrix(stored);
  std::ranges::transform(change, original, change.begin(), std::minus<>());
  const double energy = energy_of(original);
  return energy > 0 ? std::sqrt(energy_of(change) / energy) : 0;
}

bool share_moments(const Layer& one, const Layer& other) {
  const auto is_alike = [](const Layer::Use& left, const Layer::Use& right) {
    return left.input == right.input && left.sums_last_axis == right.sums_last_axis;
  };
  return one.kernel.empty() && other.kernel.empty() && one.input_width() == other.input_width() &&
         std::ranges::equal(one.uses, other.uses, is_alike);
}

}  // namespace graftwork::calibration
