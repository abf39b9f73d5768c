#pragma once

#include <variant>

#include "internal/rewrite/operators.h"

namespace graftwork::rewrite {

/// Python's `start:stop:step`. Each is one integer, or is left out.
struct Slice {
  Expr start;
  Expr stop;
  Expr step;
};

struct NewAxis {};
struct Ellipsis {};

/// An `Expr` holds integers, which pick along one axis.
using Subscript = std::variant<Expr, Slice, NewAxis, Ellipsis>;

/// NumPy's `x[subscripts]`. The rank of `x` must be known, and at most one subscript may be a
/// tensor that is not a scalar. Throws for a constant index that is out of a fixed range.
Expr subscript(const Expr& x, const std::vector<Subscript>& subscripts);

}  // namespace graftwork::rewrite
