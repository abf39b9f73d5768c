#pragma once

#include "convert/import_builder.h"

// ONNX Runtime's Sigmoid and Erf are exact to about 1e-7, which leaves nothing of a small result.
namespace graftwork::convert {

/// erfc(x) exp(x^2) for x > 0, by Chiarella and Reichel's sum.
Expr scaled_erfc(const Expr& x);

/// ONNX Runtime 1.24 gives 1 for the Erf of NaN.
Expr erf_or_nan(const Expr& x, const Expr& erf);

/// Rewrites a Sigmoid that a logarithm or a quotient reads, and each Erf. It takes the finished
/// graph, so as to leave a GELU in the form that runtimes fuse.
void make_tails_exact(Model& model);

}  // namespace graftwork::convert
