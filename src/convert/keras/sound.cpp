#include "convert/keras/sound.h"

#include <cmath>
#include <numbers>

#include "convert/indexing.h"
#include "convert/keras/window.h"
#include "internal/tensor/view.h"

namespace graftwork::keras {
namespace {

constexpr double kSmallestPower = 1e-7;  // keras.backend.epsilon()

LayerBuilder mel_spectrogram(Settings& settings) {
  const int64_t length = settings.positive("fft_length");
  const ShortTimeFourier transform = {settings.positive("sequence_length", length),
                                      settings.positive("sequence_stride"), length,
                                      settings.raw("window")};
  const double rate = settings.real("sampling_rate", 16000);
  const convert::MelBands bands = {settings.positive("num_mel_bins"), rate,
                                   settings.real("min_freq", 20),
                                   settings.real("max_freq", rate / 2)};
  const double exponent = settings.real("mag_exp", 2);
  const bool gives_decibels = settings.flag("power_to_db", true);
  const double range = settings.real("top_db", 80);
  const double floor = settings.real("min_power", 1e-10);
  const double reference =
      10 * std::log10(std::max(std::abs(settings.real("ref_power", 1)), floor));
  return [=](Call& call) -> Values {
    const auto [real, imaginary] = transform(call.float_input());
    const Expr squares = real * real + imaginary * imaginary;
    Expr y = to_mel_scale(exponent == 2 ? squares : power(squares, exponent / 2), bands);
    if (gives_decibels) {
      y = op("Log", {maximum(y, floor)}) * (10 / std::numbers::ln10) - reference;
      y = maximum(
          y, reduce("ReduceMax", y, axes_between(0, y.rank())) - range);  // Of the whole batch.
    }
    return {swap_last_axes(y)};
  };
}

/// `part` convolves with one of the layer's kernels, to [signals, frequencies, frames].
Expr spectrum_in_mode(const std::string& mode, const std::function<Expr(size_t)>& part) {
  if (mode == "real" || mode == "imag") {
    return part(0);
  }
  const Expr real = part(0);
  const Expr imaginary = part(1);
  if (mode == "angle" || mode == "stft") {
    return mode == "angle" ? tensorflow("Atan2", {imaginary, real}) : concat({real, imaginary}, 1);
  }
  const Expr squares = real * real + imaginary * imaginary;
  if (mode == "psd") {
    return squares + convert::pad_axis(slice(squares, 1, 1, -1), 1, 1, 1);
  }
  const Expr magnitude = op("Sqrt", {maximum(squares, kSmallestPower)});
  return mode == "log" ? op("Log", {magnitude}) : magnitude;
}

LayerBuilder stft_spectrogram(Settings& settings) {
  settings.ignore({"fft_length", "window", "periodic", "scaling"});  // They are in the kernels.
  const std::string mode =
      settings.choice("mode", {"log", "magnitude", "psd", "real", "imag", "angle", "stft"});
  const int64_t length = settings.positive("frame_length");
  const Window window = {{{length}, {settings.positive("frame_step", length / 2)}, {1}},
                         settings.choice("padding", {"valid", "same"}),
                         settings.is_channels_first()};
  const bool keeps_channels_apart = settings.flag("expand_dims");
  return [=](Call& call) -> Values {
    const Expr x =
        window.is_channels_first ? call.float_input(3) : swap_last_axes(call.float_input(3));
    const Expr signals = unsqueeze(convert::merge_axes(x, 0, 2), {1});
    const Expr spectra = spectrum_in_mode(mode, [&](size_t index) {
      const Tensor kernel = transpose_tensor(call.weight(index, {length, 1, -1}), kernel_order(3));
      return window.slide({signals, call.parameter("kernel_" + std::to_string(index), kernel)});
    });
    const Expr y = reshape(spectra, concat({sizes_of(x, 0, 2), sizes_of(spectra, 1)}));
    if (keeps_channels_apart) {
      return {window.is_channels_first ? swap_last_axes(y) : transpose(y, {0, 3, 2, 1})};
    }
    return {move_axis(convert::merge_axes(y, 1, 3), 1, window.is_channels_first ? 1 : 2)};
  };
}

}  // namespace

Expr ShortTimeFourier::padded_window(Builder& builder) const {
  const std::string name = window.text();
  if (window_length > fft_length || (!name.empty() && name != "hann" && name != "hamming")) {
    throw bad_setting("window", window);
  }
  // TensorFlow's periodic window of an odd length is the symmetric one.
  const Tensor shares =
      name.empty() ? to_tensor("window", window)
                   : Tensor::from_numbers(
                         DType::Float32, {window_length},
                         convert::cosine_window(window_length, window_length - window_length % 2,
                                                name == "hann" ? 0.5 : 0.54));
  const Expr weights = builder.constant(shares);
  const Expr spare = weights.ints({fft_length - window_length});
  return convert::pad_axis(weights, 0, spare / 2, spare - spare / 2);
}

convert::Complex ShortTimeFourier::operator()(const Expr& x) const {
  const Expr margin = x.ints({fft_length / 2});
  const Expr padded = is_centred ? convert::pad_axis(x, -1, margin, margin, "reflect") : x;
  const Expr frames = convert::frames_of(padded, fft_length, stride);
  return convert::real_fourier(window.is_null() ? frames : frames * padded_window(x.builder()),
                               fft_length);
}

Expr ShortTimeFourier::inverse(const convert::Complex& spectrum) const {
  Expr frames = convert::inverse_real_fourier(spectrum, fft_length);
  if (stride < 1) {
    throw unsupported("its stride is below 1");
  }
  if (!window.is_null()) {
    // Each sample is divided by the sum of the squared windows that overlap there.
    const Expr shares = padded_window(frames.builder());
    const Expr places = iota(frames.scalar(fft_length));
    const Expr overlap = equal(
        op("Mod", {unsqueeze(places, {1}) - places, places.like(static_cast<double>(stride))}), 0);
    frames = frames * (shares / matmul(to_float(overlap), shares * shares));
  }
  return overlap_and_add(frames, fft_length, stride);
}

Expr overlap_and_add(const Expr& frames, int64_t frame_length, int64_t stride) {
  const Expr columns = swap_last_axes(convert::merge_axes(frames, 0, frames.rank() - 2));
  const Expr length =
      (size_of(frames, -2) - 1) * static_cast<double>(stride) + static_cast<double>(frame_length);
  const Expr sums =
      op("Col2Im", {columns, concat({frames.ints({1}), length}), frames.ints({1, frame_length})},
         {{"strides", Integers{1, stride}}});
  return reshape(sums, concat({sizes_of(frames, 0, frames.rank() - 2), length}));
}

Rules sound_rules() {
  return {{{"MelSpectrogram"}, mel_spectrogram}, {{"STFTSpectrogram"}, stft_spectrogram}};
}

}  // namespace graftwork::keras
