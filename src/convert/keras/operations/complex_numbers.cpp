// The parts of complex tensors, and their Fourier transforms.

#include <numbers>

#include "convert/keras/operations/operation.h"
#include "convert/spectra.h"

namespace graftwork::keras {
namespace {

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
      along_last_axes("tf.signal.fft", 1, false),
      along_last_axes("tf.signal.fft2d", 2, false),
      along_last_axes("tf.signal.fft3d", 3, false),
      along_last_axes("tf.signal.ifft", 1, true),
      along_last_axes("tf.signal.ifft2d", 2, true),
      along_last_axes("tf.signal.ifft3d", 3, true),
  };
}

}  // namespace graftwork::keras
