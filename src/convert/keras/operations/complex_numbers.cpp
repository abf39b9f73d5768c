// The operations that make or take complex tensors. Every other one refuses them.

#include <absl/strings/strip.h>

#include <bit>
#include <numbers>

#include "convert/keras/operations/operation.h"
#include "convert/keras/sound.h"

namespace graftwork::keras {
namespace {

Rule of_complex(std::string_view classes, std::function<Outputs(Called)> build) {
  Rule rule = operation(classes, std::move(build));
  rule.takes_complex = true;
  return rule;
}

/// TensorFlow's operator `type` for a complex tensor, and `for_real` for another.
Rule part(std::string_view classes, const char* type, const char* for_real) {
  return of_complex(classes, [=](Called call) {
    const Expr x = call.tensor(0, "x");
    return tensorflow(convert::is_complex(x) ? type : for_real, {x});
  });
}

Rule along_last_axes(std::string_view classes, int64_t count, bool is_inverse) {
  return of_complex(classes, [=](Called call) {
    convert::Complex z = convert::parts_of(call.tensor());
    for (int64_t turn = 0; turn < count; ++turn) {
      z = complex_fourier(z, is_inverse);
      z = {move_axis(z.real, -1, -count), move_axis(z.imaginary, -1, -count)};
    }
    return as_complex(z);
  });
}

/// TensorFlow's own, which pads a window at its end and not on both sides.
Outputs tensorflow_short_time_fourier(Called call) {
  const int64_t length = call.integer("frame_length");
  const int64_t step = call.integer("frame_step");
  if (length < 1 || step < 1) {
    throw unsupported("it has a length or a step below 1");
  }
  Expr x = call.floats();
  if (call.flag("pad_end")) {
    const Expr spare =
        op("Mod", {-size_of(x, -1), x.ints({step})}) + static_cast<double>(length - step);
    x = op("Pad", {x, concat({x.ints(Integers(2 * x.rank() - 1)), maximum(spare, 0)})});
  }
  Expr frames = convert::frames_of(x, length, step);
  const Argument& window = call.argument(Call::kByKeyword, "window_fn");
  if (window.keyword.empty() || !window.literal.is_null()) {  // None is not its default.
    const std::string name(absl::StripSuffix(call.text("window_fn", "hann_window"), "_window"));
    frames = frames * ShortTimeFourier{length, step, length, {name}}.padded_window(x.builder());
  }
  return as_complex(convert::real_fourier(
      frames, call.integer("fft_length",
                           static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(length))))));
}

}  // namespace

Rules complex_operations() {
  return {
      part("ops.Abs ops.Absolute tf.math.abs", "ComplexAbs", "Abs"),
      part("ops.Conj ops.Conjugate tf.math.conj", "Conj", "Identity"),
      part("ops.Imag tf.math.imag", "Imag", "ZerosLike"),
      part("ops.Real tf.math.real", "Real", "Identity"),
      of_complex("ops.Angle tf.math.angle",
                 [](Called call) {
                   const Expr x = call.floats(0, "x");
                   return convert::is_complex(x) ? tensorflow("Angle", {x})
                                                 : to_float(x < 0) * std::numbers::pi;
                 }),
      of_complex("ops.ViewAsReal",
                 [](Called call) {
                   const convert::Complex z = convert::parts_of(call.floats());
                   return concat({unsqueeze(z.real, {-1}), unsqueeze(z.imaginary, {-1})}, -1);
                 }),
      operation("ops.Polar",
                [](Called call) {
                  const Expr angle = call.floats(1, "angle");
                  return convert::as_complex(
                      {call.floats() * op("Cos", {angle}), call.floats() * op("Sin", {angle})});
                }),
      operation("tf.dtypes.complex",
                [](Called call) { return tensorflow("Complex", call.promoted({"real", "imag"})); }),
      operation("tf.signal.stft", tensorflow_short_time_fourier),
      along_last_axes("tf.signal.fft", 1, false),
      along_last_axes("tf.signal.fft2d", 2, false),
      along_last_axes("tf.signal.fft3d", 3, false),
      along_last_axes("tf.signal.ifft", 1, true),
      along_last_axes("tf.signal.ifft2d", 2, true),
      along_last_axes("tf.signal.ifft3d", 3, true),
  };
}

}  // namespace graftwork::keras
