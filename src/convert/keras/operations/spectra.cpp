#include "convert/keras/operations/operation.h"
#include "convert/keras/sound.h"

namespace graftwork::keras {
namespace {

using Called = const Operation&;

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

}  // namespace

Rules spectral_operations() {
  return {
      operation("ops.ExtractSequences tf.signal.frame",
                [](Called call) {
                  return convert::frames_of(call.tensor(),
                                            call.integer("sequence_length frame_length"),
                                            call.integer("sequence_stride frame_step"));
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
