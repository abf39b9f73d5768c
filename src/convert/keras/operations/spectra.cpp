#include <cmath>
#include <numbers>

#include "convert/keras/operations/operation.h"
#include "convert/keras/sound.h"

namespace graftwork::keras {
namespace {

Exprs as_pair(const convert::Complex& z) { return {z.real, z.imaginary}; }

convert::Complex pair_in(Called call) {
  const Exprs parts = call.items();
  return {parts.at(0), parts.at(1)};
}

convert::Complex fourier_of_planes(const convert::Complex& z, bool is_inverse) {
  const convert::Complex rows = complex_fourier(z, is_inverse);
  const convert::Complex both = convert::complex_fourier(
      {swap_last_axes(rows.real), swap_last_axes(rows.imaginary)}, is_inverse);
  return {swap_last_axes(both.real), swap_last_axes(both.imaginary)};
}

ShortTimeFourier transform_of(Called call) {
  return {call.integer("sequence_length"), call.integer("sequence_stride"),
          call.integer("fft_length"), call.setting("window"), call.flag("center", true)};
}

Outputs inverse_short_time_fourier(Called call) {
  const ShortTimeFourier transform = transform_of(call);
  const Expr signal = transform.inverse(pair_in(call));
  const int64_t start = transform.is_centred ? transform.fft_length / 2 : 0;
  if (call.has("length")) {
    return slice(signal, -1, start, start + call.integer("length"));
  }
  return start == 0 ? signal : slice(signal, -1, start, -start);
}

/// The cosine transform of type 2, whose rows are weighed by `first` for frequency 0 and `other`.
Expr cosine_matrix(const Expr& x, double first, double other) {
  const int64_t size = x.fixed_size(-1);
  return convert::matrix_of(x, size, size, [&](int64_t place, int64_t frequency) {
    return (frequency == 0 ? first : other) *
           std::cos(std::numbers::pi * static_cast<double>(frequency * (2 * place + 1)) /
                    static_cast<double>(2 * size));
  });
}

Rule cosine_transform(std::string_view classes, bool is_inverse) {
  return operation(classes, [=](Called call) {
    const Expr x = call.floats();
    const int64_t type = call.integer("type", 2);
    if ((type != 2 && type != 3) || call.integer("axis", -1) != -1) {
      throw bad_setting("type", call.setting("type"));
    }
    const bool is_turned = (type == 3) != is_inverse;
    const double unit = std::sqrt(1.0 / static_cast<double>(x.fixed_size(-1)));
    const Expr matrix = call.text("norm") == "ortho"
                            ? cosine_matrix(x, unit, unit * std::numbers::sqrt2)
                            : cosine_matrix(x, is_turned ? 1 : 2, 2);
    return matmul(x, is_turned ? swap_last_axes(matrix) : matrix);
  });
}

Rule half_turn(std::string_view classes, double direction) {
  return operation(classes, [=](Called call) {
    const Expr x = call.tensor();
    const Expr axes = x.ints(sorted_axes(x, call.integers("axes", axes_between(0, x.rank()))));
    return tensorflow("Roll", {x, gather(shape_of(x), axes) / 2 * direction, axes});
  });
}

}  // namespace

Rules spectral_operations() {
  return {
      cosine_transform("tf.signal.dct", false),
      cosine_transform("tf.signal.idct", true),
      half_turn("tf.signal.fftshift", 1),
      half_turn("tf.signal.ifftshift", -1),
      operation("tf.signal.mfccs_from_log_mel_spectrograms",
                [](Called call) {
                  const Expr x = call.floats();
                  const double weight = std::sqrt(2.0 / static_cast<double>(x.fixed_size(-1)));
                  return matmul(x, cosine_matrix(x, weight, weight));
                }),
      operation("tf.signal.overlap_and_add",
                [](Called call) {
                  const Expr frames = call.floats();
                  return overlap_and_add(frames, frames.fixed_size(-1), call.integer("frame_step"));
                }),
      operation("ops.FFT",
                [](Called call) { return as_pair(complex_fourier(pair_in(call), false)); }),
      operation("ops.FFT2",
                [](Called call) { return as_pair(fourier_of_planes(pair_in(call), false)); }),
      operation("ops.IFFT2",
                [](Called call) { return as_pair(fourier_of_planes(pair_in(call), true)); }),
      operation("ops.IRFFT",
                [](Called call) {
                  const convert::Complex z = pair_in(call);
                  return inverse_real_fourier(z, call.has("fft_length")
                                                     ? call.integer("fft_length")
                                                     : 2 * (z.real.fixed_size(-1) - 1));
                }),
      operation("ops.RFFT",
                [](Called call) {
                  const Expr x = call.floats();
                  return as_pair(convert::real_fourier(
                      x, call.has("fft_length") ? call.integer("fft_length") : x.fixed_size(-1)));
                }),
      operation("ops.ISTFT", inverse_short_time_fourier),
      operation("ops.STFT", [](Called call) { return as_pair(transform_of(call)(call.floats())); }),
  };
}

}  // namespace graftwork::keras
