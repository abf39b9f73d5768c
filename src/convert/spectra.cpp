#include "convert/spectra.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "convert/indexing.h"

namespace graftwork::convert {
namespace {

constexpr double kFullTurn = 2 * std::numbers::pi;
constexpr int64_t kMostMatrixElements = int64_t{1} << 24;

// Up to here a transform is a product with a matrix, which every runtime has and runs faster.
constexpr int64_t kLongestByMatrix = 2048;

double angle_of(int64_t sample, int64_t frequency, int64_t length) {
  return kFullTurn * static_cast<double>(sample * frequency % length) / static_cast<double>(length);
}

/// Cuts it if it may be longer.
Expr at_most(const Expr& x, int64_t length) {
  return x.size(-1).value_or(INT64_MAX) <= length ? x : slice(x, x.rank() - 1, 0, length);
}

Complex by_operator(const Expr& x, int64_t length) {
  const Expr signals = reshape(with_length(x, length), Integers{-1, length, 1});
  // In the opsets before 20 and from it on, the axis is 1 by default.
  const Expr both = with_shape(op("DFT", {signals}, {{"onesided", 1}}), {-1, length / 2 + 1, 2});
  const Expr shape = concat({sizes_of(x, 0, -1), x.ints({length / 2 + 1})});
  return {reshape(take(both, 0, 2), shape), reshape(take(both, 1, 2), shape)};
}

double to_mel(double hertz) { return 1127 * std::log1p(hertz / 700); }

}  // namespace

Expr matrix_of(const Expr& like, int64_t rows, int64_t columns,
               const std::function<double(int64_t, int64_t)>& element) {
  if (rows < 1 || columns < 1 || rows > kMostMatrixElements / columns) {
    throw unsupported("has a length that is not positive, or too large");
  }
  std::vector<double> values;
  for (int64_t index = 0; index < rows * columns; ++index) {
    values.push_back(element(index / columns, index % columns));
  }
  return like.builder().constant(Tensor::from_numbers(like.dtype(), {rows, columns}, values));
}

Expr with_length(const Expr& x, int64_t length) {
  const Expr cut = at_most(x, length);
  if (cut.size(-1) == length) {
    return cut;
  }
  Shape shape = partial_shape(x);
  shape.back() = length;
  return with_shape(pad_axis(cut, -1, 0, static_cast<double>(length) - size_of(cut, -1)), shape);
}

Expr frames_of(const Expr& x, int64_t length, int64_t stride) {
  if (length < 1 || stride < 1) {
    throw unsupported("has a length or a stride that is not positive");
  }
  const auto step = static_cast<double>(stride);
  const Expr count = maximum((size_of(x, -1) + (step - static_cast<double>(length))) / step, 0);
  return gather(x, unsqueeze(iota(count), {1}) * step + iota(x.scalar(length)), x.rank() - 1);
}

Complex real_fourier(const Expr& x, int64_t length) {
  if (length > kLongestByMatrix) {
    return by_operator(x, length);
  }
  const Expr samples = x.size(-1) ? at_most(x, length) : with_length(x, length);
  const auto product = [&](double (*wave)(double)) {
    return matmul(samples, matrix_of(x, samples.fixed_size(-1), length / 2 + 1,
                                     [&](int64_t sample, int64_t frequency) {
                                       // Where it is 0 in theory it is so here, or its sign would
                                       // decide a phase.
                                       const double value =
                                           wave(angle_of(sample, frequency, length));
                                       return std::abs(value) < 1e-12 ? 0 : value;
                                     }));
  };
  return {product([](double angle) { return std::cos(angle); }),
          product([](double angle) { return -std::sin(angle); })};
}

Expr inverse_real_fourier(const Complex& x, int64_t length) {
  const int64_t bins = length / 2 + 1;
  const auto product = [&](const Expr& part, double (*wave)(double)) {
    return matmul(with_length(part, bins),
                  matrix_of(part, bins, length, [&](int64_t frequency, int64_t sample) {
                    const double copies = frequency == 0 || 2 * frequency == length ? 1 : 2;
                    return copies * wave(angle_of(sample, frequency, length)) /
                           static_cast<double>(length);
                  }));
  };
  return product(x.real, [](double angle) { return std::cos(angle); }) -
         product(x.imaginary, [](double angle) { return std::sin(angle); });
}

Complex complex_fourier(const Complex& x, bool is_inverse) {
  const int64_t length = x.real.fixed_size(-1);
  const double scale = is_inverse ? 1 / static_cast<double>(length) : 1;
  const Expr cosines = matrix_of(x.real, length, length, [&](int64_t row, int64_t column) {
    return scale * std::cos(angle_of(row, column, length));
  });
  const Expr sines = matrix_of(x.real, length, length, [&](int64_t row, int64_t column) {
    return (is_inverse ? scale : -1) * std::sin(angle_of(row, column, length));
  });
  return {matmul(x.real, cosines) - matmul(x.imaginary, sines),
          matmul(x.real, sines) + matmul(x.imaginary, cosines)};
}

std::vector<double> cosine_window(int64_t length, int64_t period, double offset) {
  if (length < 1 || length > kMostMatrixElements) {
    throw unsupported("has a window that is empty, or too long");
  }
  std::vector<double> window;
  for (int64_t sample = 0; sample < length; ++sample) {
    window.push_back(period == 0 ? 1
                                 : offset - (1 - offset) * std::cos(angle_of(sample, 1, period)));
  }
  return window;
}

Expr to_mel_scale(const Expr& spectrum, const MelBands& bands) {
  const int64_t bins = spectrum.fixed_size(-1);
  const double spacing =
      (to_mel(bands.highest) - to_mel(bands.lowest)) / static_cast<double>(bands.count + 1);
  return matmul(spectrum, matrix_of(spectrum, bins, bands.count, [&](int64_t bin, int64_t band) {
                  const double hertz = bands.sample_rate / 2 * static_cast<double>(bin) /
                                       static_cast<double>(bins - 1);
                  const double place = (to_mel(hertz) - to_mel(bands.lowest)) / spacing;
                  return bin < bands.first_bin
                             ? 0
                             : std::max(0.0, 1 - std::abs(place - static_cast<double>(band + 1)));
                }));
}

}  // namespace graftwork::convert
