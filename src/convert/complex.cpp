#include "convert/complex.h"

#include <algorithm>

namespace graftwork::convert {
namespace {

Complex multiply(const Complex& x, const Complex& y) {
  return {x.real * y.real - x.imaginary * y.imaginary, x.real * y.imaginary + x.imaginary * y.real};
}

}  // namespace

bool is_complex(const Expr& x) { return notes_of(x).imaginary.is_given(); }

Complex parts_of(const Expr& x) {
  return {x, is_complex(x) ? notes_of(x).imaginary : expand(x.like(0), shape_of(x))};
}

Expr as_complex(const Complex& parts) {
  const Expr own = op("Identity", {parts.real});
  notes_of(own).imaginary = parts.imaginary;
  return own;
}

Expr complex_constant(Builder& builder, const Tensor& tensor) {
  Shape shape = tensor.shape();
  shape.push_back(2);
  const DType part = tensor.dtype() == DType::Complex64 ? DType::Float32 : DType::Float64;
  const Expr pairs = builder.constant(Tensor(part, shape, tensor.source()));
  const auto at = [&](int64_t index) {
    return gather(pairs, pairs.scalar(index), pairs.rank() - 1);
  };
  return as_complex({at(0), at(1)});
}

Exprs apply_to_complex(const Rule& rule, const Call& call) {
  const Node& node = call.node;
  if (node.op.type == "Cast" && kind_of(call.dtype("DstT")) == DTypeKind::Complex) {
    const DType part = call.dtype("DstT") == DType::Complex64 ? DType::Float32 : DType::Float64;
    const Complex given = parts_of(call[0]);
    return {as_complex({cast(given.real, part), cast(given.imaginary, part)})};
  }
  if (std::ranges::none_of(call.inputs, is_complex) || signals().rules.contains(node.op.type) ||
      tf::is_any_of(node, {"Identity", "IdentityN", "Shape", "Size", "Rank"})) {
    return rule(call).outputs;
  }
  if (node.op.type == "Mul") {
    return {as_complex(multiply(parts_of(call[0]), parts_of(call[1])))};
  }
  if (tf::is_any_of(node, {"Div", "RealDiv"})) {
    const Complex y = parts_of(call[1]);
    const Complex product = multiply(parts_of(call[0]), {y.real, -y.imaginary});
    const Expr squared = y.real * y.real + y.imaginary * y.imaginary;
    return {as_complex({product.real / squared, product.imaginary / squared})};
  }
  if (node.op.type == "Exp") {
    const Complex z = parts_of(call[0]);
    const Expr length = op("Exp", {z.real});
    return {as_complex({length * op("Cos", {z.imaginary}), length * op("Sin", {z.imaginary})})};
  }
  if (!tf::is_any_of(node, {"Add", "AddV2", "ConcatV2", "EnsureShape", "ExpandDims", "GatherV2",
                            "Neg", "Pack", "Pad", "Reshape", "Slice", "Split", "Squeeze",
                            "StridedSlice", "Sub", "Sum", "Transpose", "Unpack"})) {
    throw unsupported("is not supported for complex numbers");
  }
  Call other = call;
  for (Expr& input : other.inputs) {
    input = is_complex(input) ? notes_of(input).imaginary : input;
  }
  Exprs results = rule(call).outputs;
  std::ranges::transform(
      results, rule(other).outputs, results.begin(),
      [](const Expr& real, const Expr& imaginary) { return as_complex({real, imaginary}); });
  return results;
}

}  // namespace graftwork::convert
