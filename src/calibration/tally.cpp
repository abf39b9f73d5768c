#include "calibration/tally.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numeric>

#include "internal/kernels/quantize.h"
#include "internal/tensor/rows.h"

namespace graftwork::calibration {
namespace {

constexpr uint32_t kBinCount = 1 << 16;
constexpr uint32_t kSignBit = 1 << 15;
constexpr uint64_t kExampleVectors = 128;

float sum_of(std::span<const float> values) {
  std::array<float, 16> lanes = {};
  size_t index = 0;
  for (; index + lanes.size() <= values.size(); index += lanes.size()) {
    for (size_t lane = 0; lane < lanes.size(); ++lane) {
      lanes[lane] += values[index + lane];
    }
  }
  const std::span rest = values.subspan(index);
  return std::accumulate(rest.begin(), rest.end(),
                         std::accumulate(lanes.begin(), lanes.end(), 0.0F));
}

Floats divided(const std::vector<double>& sums, double count) {
  Floats means;
  for (const double sum : sums) {
    means.push_back(static_cast<float>(sum / count));
  }
  return means;
}

}  // namespace

Tally::Tally(const Watch& watch) : watch_(&watch), bins_(watch.wants_histogram ? kBinCount : 0) {}

void Tally::add(const Tensor& batch, const std::vector<bool>& is_padding, TensorStore& store) {
  if (batch.element_count() == 0) {
    return;
  }
  if (watch_->channels == Channels::LastAxis) {
    add_vectors(batch, is_padding, store);
  } else {
    add_planes(batch, is_padding, store);
  }
  const auto is_finite = [](double sum) { return std::isfinite(sum); };
  if (!std::ranges::all_of(sums_, is_finite) || !std::ranges::all_of(squares_, is_finite)) {
    throw Error(ErrorCode::InvalidInput,
                "gets NaN, infinite or huge values from the calibration samples", {},
                describe("value", watch_->value->name()));
  }
}

void Tally::add_vectors(const Tensor& batch, const std::vector<bool>& is_padding,
                        TensorStore& store) {
  const int64_t width = batch.shape().back();
  const uint64_t rows = batch.element_count() / width;
  for (auto* const sums : {&sums_, &magnitudes_, &squares_}) {
    sums->resize(width);
  }
  seen_.lows.resize(width);
  seen_.highs.resize(width);
  Floats sums(width);
  Floats magnitudes(width);
  Floats squares(width);
  Floats example;
  visit_float_rows(batch, width, 0, rows, [&](uint64_t row, std::span<float> values) {
    if (!is_padding.empty() && is_padding[row]) {
      return;
    }
    if (!watch_->multipliers.empty()) {
      kernels::multiply_floats(values, watch_->multipliers);
    }
    for (int64_t index = 0; index < width; ++index) {
      seen_.lows[index] = std::min(seen_.lows[index], values[index]);
      seen_.highs[index] = std::max(seen_.highs[index], values[index]);
    }
    for (int64_t index = 0; index < width; ++index) {
      sums[index] += values[index];
      magnitudes[index] += std::abs(values[index]);
      squares[index] += values[index] * values[index];
    }
    count_in_bins(values);
    if (!seen_.example && example.size() / width * rows <= row * kExampleVectors) {
      example.insert(example.end(), values.begin(), values.end());
    }
  });
  for (int64_t index = 0; index < width; ++index) {
    sums_[index] += sums[index];
    magnitudes_[index] += magnitudes[index];
    squares_[index] += squares[index];
  }
  seen_.low = std::ranges::min(seen_.lows);
  seen_.high = std::ranges::max(seen_.highs);
  if (const int64_t count = std::ssize(example) / width; count != 0) {
    seen_.example = store.keep(tensor_of(std::move(example), {count, width}));
  }
}

void Tally::add_planes(const Tensor& batch, const std::vector<bool>& is_padding,
                       TensorStore& store) {
  Shape shape = batch.shape();
  const uint64_t channels = watch_->channels == Channels::SecondAxis ? shape.at(1) : 1;
  const uint64_t planes = shape.size() < 3 ? 1 : shape[0] * shape[1];
  const uint64_t width = batch.element_count() / planes;
  sums_.resize(channels);
  visit_float_rows(batch, width, 0, planes, [&](uint64_t plane, std::span<float> values) {
    if (!is_padding.empty()) {
      size_t kept = 0;
      for (size_t index = 0; index < width; ++index) {
        values[kept] = values[index];
        kept += is_padding[plane * width + index] ? 0 : 1;
      }
      values = values.first(kept);
    }
    float low = 0;
    float high = 0;
    kernels::find_ranges(values, width, {&low, 1}, {&high, 1});
    seen_.low = std::min(seen_.low, low);
    seen_.high = std::max(seen_.high, high);
    sums_[plane % channels] += sum_of(values);
    count_in_bins(values);
  });
  if (!seen_.example && watch_->channels == Channels::SecondAxis) {
    const uint64_t bytes = batch.byte_size() / shape[0];
    shape[0] = 1;
    seen_.example = store.keep({batch.dtype(), shape, slice_source(batch.source(), 0, bytes)});
  }
}

void Tally::count_in_bins(std::span<const float> values) {
  seen_.count += values.size();
  if (bins_.empty()) {
    return;
  }
  uint64_t* const bins = bins_.data();
  for (const float value : values) {
    ++bins[std::bit_cast<uint32_t>(value) >> 16];
  }
}

Observation Tally::finish() && {
  const double each = static_cast<double>(seen_.count) / static_cast<double>(sums_.size());
  seen_.means = divided(sums_, each);
  seen_.mean_magnitudes = divided(magnitudes_, each);
  seen_.mean_squares = divided(squares_, each);
  for (uint32_t rank = 0; rank < bins_.size(); ++rank) {
    const uint32_t code = rank < kSignBit ? kBinCount - 1 - rank : rank - kSignBit;
    if (bins_[code] != 0 && (code & ~kSignBit) != 0) {
      const auto outer = std::bit_cast<float>((code + 1) << 16);
      seen_.histogram.push_back({std::bit_cast<float>(code << 16),
                                 std::clamp(outer, seen_.low, seen_.high),
                                 static_cast<double>(bins_[code])});
    }
  }
  return std::move(seen_);
}

}  // namespace graftwork::calibration
