#pragma once

#include "convert/rules.h"

// ONNX Runtime has no complex numbers, so each is two tensors.
namespace graftwork::convert {

struct Complex {
  Expr real;
  Expr imaginary;
};

bool is_complex(const Expr& x);

/// A real tensor gets zeros for its other part.
Complex parts_of(const Expr& x);

/// One value that stands for both.
Expr as_complex(const Complex& parts);

Expr complex_constant(Builder& builder, const Tensor& tensor);

/// The rule's results. One that only moves elements is applied to each part of a complex tensor.
Exprs apply_to_complex(const Rule& rule, const Call& call);

}  // namespace graftwork::convert
