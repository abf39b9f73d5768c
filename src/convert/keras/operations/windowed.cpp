// tf.signal's windows, and its transforms of overlapping frames.

#include <bit>
#include <cmath>
#include <numbers>

#include "convert/indexing.h"
#include "convert/keras/operations/operation.h"
#include "convert/keras/sound.h"

namespace graftwork::keras {
namespace {

constexpr double kUsualBeta = 12;

Expr kaiser_window(const Expr& length, double beta) {
  const Expr half = (to_float(length) - 1) / 2;
  const Expr places = (to_float(iota(length)) - half) / maximum(half, 0.5);
  const Expr x = beta * op("Sqrt", {maximum(1 - places * places, 0)});
  return op("Exp", {x - beta}) * tensorflow("BesselI0e", {x}) /
         tensorflow("BesselI0e", {x.like(beta)});
}

/// The float32 window of that function of tf.signal.
Expr named_window(const std::string& name, const Expr& length, bool is_periodic = true,
                  double beta = kUsualBeta) {
  const Expr places = to_float(iota(length));
  if (name == "hann_window" || name == "hamming_window") {
    // TensorFlow's periodic window of an odd length is the symmetric one.
    const Expr period = is_periodic ? length / 2 * 2 : length - 1;
    const double offset = name == "hann_window" ? 0.5 : 0.54;
    const Expr angles = places * (2 * std::numbers::pi) / to_float(period);
    return where(equal(length, 1), 1, offset - (1 - offset) * op("Cos", {angles}));
  }
  if (name == "vorbis_window") {
    const Expr sines = op("Sin", {(places + 0.5) * std::numbers::pi / to_float(length)});
    return op("Sin", {sines * sines * (std::numbers::pi / 2)});
  }
  if (name == "kaiser_bessel_derived_window") {
    const Expr sums = op("CumSum", {kaiser_window(length / 2 + 1, beta), length.scalar(0)});
    const Expr half = op("Sqrt", {slice(sums, 0, 0, -1) / take(sums, -1)});
    return concat({half, flip(half, {0})});
  }
  if (name != "kaiser_window") {
    throw unsupported("its window_fn is Python code, " + name);
  }
  return kaiser_window(length, beta);
}

Rule window_operation(std::string_view classes) {
  return operation(classes, [=](Called call) {
    const std::string name(classes.substr(classes.rfind('.') + 1));
    return converted(named_window(name, as_int64(call.tensor()), call.flag("periodic", true),
                                  call.real("beta", kUsualBeta)),
                     call.dtype("dtype", DType::Float32));
  });
}

/// Frames times the window that `window_fn` names, or times `flat` if that is None.
Expr windowed(Called call, const Expr& frames, const char* usual, double flat = 1) {
  const Argument& given = call.argument(Call::kByKeyword, "window_fn");
  if (!given.keyword.empty() && given.literal.is_null()) {
    return frames * flat;
  }
  const Expr length = frames.scalar(frames.fixed_size(-1));
  return frames * cast(named_window(call.text("window_fn", usual), length), frames.dtype());
}

Expr framed(Called call, Expr x, int64_t length, int64_t step) {
  if (call.flag("pad_end") && step > 0) {
    const Expr spare =
        op("Mod", {-size_of(x, -1), x.ints({step})}) + static_cast<double>(length - step);
    x = convert::pad_axis(x, -1, 0, maximum(spare, 0));
  }
  return convert::frames_of(x, length, step);
}

Outputs frames_along_axis(Called call) {
  const int64_t axis = call.tensor().axis(call.integer("axis", -1));
  const Expr frames =
      framed(call, move_axis(call.tensor(), axis, -1), call.integer("sequence_length frame_length"),
             call.integer("sequence_stride frame_step"));
  return move_axis(move_axis(frames, -1, axis), -1, axis);
}

int64_t fourier_length(Called call) {
  const auto length = static_cast<uint64_t>(std::max<int64_t>(call.integer("frame_length"), 1));
  return call.integer("fft_length", static_cast<int64_t>(std::bit_ceil(length)));
}

/// Unlike Keras's, it pads a window at its end and not on both sides.
Outputs spectra_of_frames(Called call) {
  const Expr frames =
      framed(call, call.floats(), call.integer("frame_length"), call.integer("frame_step"));
  return as_complex(
      convert::real_fourier(windowed(call, frames, "hann_window"), fourier_length(call)));
}

Outputs signal_of_spectra(Called call) {
  const int64_t length = call.integer("frame_length");
  const Expr frames = convert::with_length(
      inverse_real_fourier(convert::parts_of(call.tensor()), fourier_length(call)), length);
  return overlap_and_add(windowed(call, frames, "hann_window"), length, call.integer("frame_step"));
}

/// The modified cosine transform's [2 * bins, bins]. Unless it is orthogonal, it has that scale.
Expr lapped_cosines(Called call, const Expr& like, int64_t bins, double scale) {
  const auto count = static_cast<double>(bins);
  const double weight = call.text("norm") == "ortho" ? std::sqrt(2 / count) : scale;
  return convert::matrix_of(like, 2 * bins, bins, [&](int64_t sample, int64_t bin) {
    return weight *
           std::cos(std::numbers::pi / count * (static_cast<double>(sample) + (1 + count) / 2) *
                    (static_cast<double>(bin) + 0.5));
  });
}

Outputs modified_cosine(Called call) {
  const int64_t bins = call.integer("frame_length") / 2;
  const Expr frames = framed(call, call.floats(), 2 * bins, bins);
  return matmul(windowed(call, frames, "vorbis_window", 1 / std::numbers::sqrt2),
                lapped_cosines(call, frames, bins, 2));
}

Outputs inverse_modified_cosine(Called call) {
  const Expr x = call.floats();
  const int64_t bins = x.fixed_size(-1);
  const Expr frames =
      matmul(x, swap_last_axes(lapped_cosines(call, x, bins, 1 / static_cast<double>(bins))));
  return overlap_and_add(windowed(call, frames, "vorbis_window", 1 / std::numbers::sqrt2), 2 * bins,
                         bins);
}

}  // namespace

Rules windowed_operations() {
  return {
      operation("ops.ExtractSequences tf.signal.frame", frames_along_axis),
      operation("tf.signal.inverse_mdct", inverse_modified_cosine),
      of_complex("tf.signal.inverse_stft", signal_of_spectra),
      operation("tf.signal.mdct", modified_cosine),
      operation("tf.signal.stft", spectra_of_frames),
      window_operation("tf.signal.hamming_window"),
      window_operation("tf.signal.hann_window"),
      window_operation("tf.signal.kaiser_bessel_derived_window"),
      window_operation("tf.signal.kaiser_window"),
      window_operation("tf.signal.vorbis_window"),
  };
}

}  // namespace graftwork::keras
