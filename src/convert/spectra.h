#pragma once

#include "convert/complex.h"

// Fourier transforms and what is built on them, all along the last axis.
namespace graftwork::convert {

/// Cut, or padded with zeros.
Expr with_length(const Expr& x, int64_t length);

/// A new last axis of `length` samples, which start every `stride`. The rest is dropped.
Expr frames_of(const Expr& x, int64_t length, int64_t stride);

/// The first length / 2 + 1 frequencies. The input is cut or padded to `length`.
Complex real_fourier(const Expr& x, int64_t length);
Expr inverse_real_fourier(const Complex& x, int64_t length);
Complex complex_fourier(const Complex& x, bool is_inverse);

/// `offset` - (1 - `offset`) cos(2 pi n / period): Hann's window at 0.5, and Hamming's at 0.54.
std::vector<double> cosine_window(int64_t length, int64_t period, double offset);

struct MelBands {
  int64_t count = 0;
  double sample_rate = 0;
  double lowest = 0;  ///< In hertz.
  double highest = 0;
  int64_t first_bin = 1;
};

/// Sums the frequencies under triangles that are even on HTK's mel scale.
Expr to_mel_scale(const Expr& spectrum, const MelBands& bands);

/// A constant of the type of `like`. Throws if it would be very large.
Expr matrix_of(const Expr& like, int64_t rows, int64_t columns,
               const std::function<double(int64_t, int64_t)>& element);

}  // namespace graftwork::convert
