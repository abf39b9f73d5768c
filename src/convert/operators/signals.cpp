#include <bit>
#include <cmath>
#include <numbers>

#include "convert/spectra.h"

namespace graftwork::convert {
namespace {

Expr squared_magnitude(const Complex& x) { return x.real * x.real + x.imaginary * x.imaginary; }

/// From [samples, channels] to [channels, frames, frequencies].
Results audio_spectrogram(const Call& call) {
  const int64_t length = call.integer("window_size");
  const Expr window = call.builder.constant(
      Tensor::from_numbers(DType::Float32, {length}, cosine_window(length, length, 0.5)));
  const Expr frames =
      frames_of(swap_last_axes(with_shape(call[0], {-1, -1})), length, call.integer("stride"));
  const Expr power = squared_magnitude(real_fourier(
      frames * window, static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(length)))));
  return call.flag("magnitude_squared") ? power : op("Sqrt", {power});
}

Results cepstral_coefficients(const Call& call) {
  MelBands bands = {call.integer("filterbank_channel_count", 40), call[1].number(),
                    call.number("lower_frequency_limit", 20),
                    call.number("upper_frequency_limit", 4000)};
  if (!(bands.sample_rate > 0 && bands.lowest >= 0 && bands.lowest < bands.highest &&
        bands.lowest < bands.sample_rate)) {
    throw unsupported("has frequencies that are out of order");
  }
  bands.first_bin = static_cast<int64_t>(
      1.5 + bands.lowest * 2 * static_cast<double>(call[0].fixed_size(-1) - 1) / bands.sample_rate);
  const Expr energies = op("Log", {maximum(to_mel_scale(op("Sqrt", {call[0]}), bands), 1e-12)});
  const auto count = static_cast<double>(bands.count);
  return matmul(energies,
                matrix_of(energies, bands.count, call.integer("dct_coefficient_count", 13),
                          [&](int64_t band, int64_t order) {
                            return std::sqrt(2 / count) *
                                   std::cos(std::numbers::pi / count * static_cast<double>(order) *
                                            (static_cast<double>(band) + 0.5));
                          }));
}

Rule of_parts(Expr (*function)(const Complex&)) {
  return [function](const Call& call) { return function(parts_of(call[0])); };
}

Results from_parts(const Call& call) {
  const Expr shape = shape_of(call[0] + call[1]);
  return as_complex({expand(call[0], shape), expand(call[1], shape)});
}

}  // namespace

Family signals() {
  using Z = const Complex&;
  return {
      "Signals and complex numbers",
      {
          {"Angle",
           of_parts([](Z z) { return apply_rule_for("Atan2", {z.imaginary, z.real}).front(); })},
          {"AudioSpectrogram", audio_spectrogram},
          {"Complex", from_parts},
          {"ComplexAbs", of_parts([](Z z) { return op("Sqrt", {squared_magnitude(z)}); })},
          {"Conj", of_parts([](Z z) { return as_complex({z.real, -z.imaginary}); })},
          {"FFT", of_parts([](Z z) { return as_complex(complex_fourier(z, false)); })},
          {"IFFT", of_parts([](Z z) { return as_complex(complex_fourier(z, true)); })},
          {"IRFFT",
           [](const Call& call) {
             return inverse_real_fourier(parts_of(call[0]), call[1].integer());
           }},
          {"Imag", of_parts([](Z z) { return z.imaginary; })},
          {"Mfcc", cepstral_coefficients},
          {"RFFT",
           [](const Call& call) { return as_complex(real_fourier(call[0], call[1].integer())); }},
          {"Real", of_parts([](Z z) { return op("Identity", {z.real}); })},
      }};
}

}  // namespace graftwork::convert
