#include "internal/calibration/ranges.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <ranges>

namespace graftwork::calibration {
namespace {

constexpr double kClippedShare = 1e-5;
constexpr double kSteps = 255;
constexpr size_t kEntropyBins = 2048;
constexpr size_t kEntropyStride = 8;
constexpr double kMostEntropyError = 1;  // Times the squared error of the whole range.
constexpr float kShrinkFactor = 0.98F;
constexpr int kShrinkSteps = 150;

float magnitude_of(const Range& range) { return std::max(-range.low, range.high); }

Range clipped_at(float magnitude, const Observation& seen) {
  return {std::max(seen.low, -magnitude), std::min(seen.high, magnitude)};
}

/// The outer edge of the first bin at which more than `count` values have been passed.
float edge_after(const auto& bins, double count) {
  for (const Bin& bin : bins) {
    count -= bin.count;
    if (count < 0) {
      return bin.outer;
    }
  }
  return 0;
}

Range by_percentile(const Observation& seen, bool is_symmetric) {
  const double clipped = kClippedShare * static_cast<double>(seen.count);
  if (!is_symmetric) {
    return {std::min(edge_after(seen.histogram, clipped / 2), 0.0F),
            std::max(edge_after(std::views::reverse(seen.histogram), clipped / 2), 0.0F)};
  }
  std::vector<Bin> bins = seen.histogram;
  std::ranges::sort(bins, std::greater<>(), [](const Bin& bin) { return std::abs(bin.outer); });
  return clipped_at(std::abs(edge_after(bins, clipped)), seen);
}

double squared_error(const Range& range, const Observation& seen, bool is_symmetric) {
  const double step =
      (is_symmetric ? 2.0 * magnitude_of(range) : double{range.high} - range.low) / kSteps;
  double sum = 0;
  for (const Bin& bin : seen.histogram) {
    const double value = bin.middle();
    const double excess = value - std::clamp<double>(value, range.low, range.high);
    sum += bin.count * (excess * excess + std::min(step * step / 12, value * value));
  }
  return sum;
}

/// Shrinks each end in turn.
Range by_squared_error(const Observation& seen, bool is_symmetric) {
  Range best = {seen.low, seen.high};
  double least = squared_error(best, seen, is_symmetric);
  for (int end = 0; end < (is_symmetric ? 1 : 2); ++end) {
    Range range = best;
    for (int step = 0; step < kShrinkSteps; ++step) {
      if (is_symmetric) {
        range = clipped_at(magnitude_of(range) * kShrinkFactor, seen);
      } else {
        (end == 0 ? range.high : range.low) *= kShrinkFactor;
      }
      if (const double error = squared_error(range, seen, is_symmetric); error < least) {
        least = error;
        best = range;
      }
    }
  }
  return best;
}

/// The counts of the magnitudes, in bins of one width.
std::vector<double> even_histogram(const Observation& seen, double width) {
  std::vector<double> counts(kEntropyBins);
  for (const Bin& bin : seen.histogram) {
    const auto place = [&](float edge) {
      return std::min(static_cast<size_t>(std::abs(edge) / width), kEntropyBins - 1);
    };
    const size_t first = place(bin.inner);
    const size_t end = std::max(place(bin.outer), first + 1);
    for (size_t index = first; index < end; ++index) {
      counts[index] += bin.count / static_cast<double>(end - first);
    }
  }
  counts[0] = std::min(counts[0], counts[1]);  // A peak at zero is not rounded away.
  return counts;
}

/// Between the first `end` bins with the rest added to their last, and those bins in `levels`.
double divergence(const std::vector<double>& counts, size_t end, size_t levels) {
  const std::span kept = std::span(counts).first(end);
  const double inside = std::accumulate(kept.begin(), kept.end(), 0.0);
  const double total = std::accumulate(counts.begin(), counts.end(), 0.0);
  double sum = 0;
  for (size_t level = 0; level < levels; ++level) {
    const size_t first = level * end / levels;
    const std::span own = kept.subspan(first, (level + 1) * end / levels - first);
    const auto filled = std::ssize(own) - std::ranges::count(own, 0.0);
    const double rounded =
        std::accumulate(own.begin(), own.end(), 0.0) / static_cast<double>(filled) / inside;
    for (size_t index = first; index < first + own.size(); ++index) {
      const double share = (kept[index] + (index + 1 == end ? total - inside : 0)) / total;
      sum += share <= 0 ? 0 : share * std::log(share / (kept[index] > 0 ? rounded : 1e-12));
    }
  }
  return sum;
}

Range by_entropy(const Observation& seen, bool is_symmetric) {
  const float largest = magnitude_of({seen.low, seen.high});
  const std::vector<double> counts = even_histogram(seen, double{largest} / kEntropyBins);
  const size_t levels = is_symmetric || (seen.low < 0 && seen.high > 0) ? 128 : 256;
  size_t best = kEntropyBins;
  double least = divergence(counts, best, levels);
  const auto range_at = [&](size_t end) {
    return clipped_at(largest * static_cast<float>(end) / kEntropyBins, seen);
  };
  // Peaks, as from a picture's plain background, draw the divergence to ranges that are far too
  // small.
  const double limit = kMostEntropyError * squared_error(range_at(best), seen, is_symmetric);
  for (size_t end = best - kEntropyStride;
       end >= levels && squared_error(range_at(end), seen, is_symmetric) <= limit;
       end -= kEntropyStride) {
    if (const double loss = divergence(counts, end, levels); loss < least) {
      least = loss;
      best = end;
    }
  }
  return range_at(best);
}

}  // namespace

Range choose_range(RangeMethod method, const Observation& seen, bool is_symmetric) {
  Range range = {seen.low, seen.high};
  if (seen.histogram.empty()) {
    return range;
  }
  if (method == RangeMethod::Percentile) {
    range = by_percentile(seen, is_symmetric);
  } else if (method == RangeMethod::Entropy) {
    range = by_entropy(seen, is_symmetric);
  } else if (method == RangeMethod::Mse) {
    range = by_squared_error(seen, is_symmetric);
  }
  return range.low < range.high ? range : Range{seen.low, seen.high};
}

}  // namespace graftwork::calibration
