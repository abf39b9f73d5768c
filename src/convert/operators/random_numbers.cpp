#include "convert/rules.h"

namespace graftwork::convert {
namespace {

Expr draw(const std::string& type, const Call& call, DType dtype) {
  call.builder.warn(
      "the model draws random numbers: they have the same distribution in ONNX, but are others");
  const Expr blank =
      expand(cast(call[0].scalar(0), dtype == DType::Float64 ? dtype : DType::Float32), call[0]);
  return op(type, {blank});
}

Results random_integers(const Call& call) {
  const Expr count = cast(as_int64(call[2]) - as_int64(call[1]), DType::Float64);
  return as_int64(op("Floor", {draw("RandomUniformLike", call, DType::Float64) * count})) +
         as_int64(call[1]);
}

/// Rounding to a narrower float could reach 1, which TensorFlow never gives.
Results random_uniform(const Call& call) {
  const DType dtype = call.dtype("dtype");
  const Expr numbers = draw("RandomUniformLike", call, dtype);
  const double steps = dtype == DType::Float16 ? 1024 : 128;
  return bits_of(dtype) == 16 ? op("Floor", {numbers * steps}) / steps : numbers;
}

}  // namespace

Family random_numbers() {
  return {
      "Random numbers",
      {
          {"RandomStandardNormal",
           [](const Call& call) { return draw("RandomNormalLike", call, call.dtype("dtype")); }},
          {"RandomUniform", random_uniform},
          {"RandomUniformInt", random_integers},
      }};
}

}  // namespace graftwork::convert
