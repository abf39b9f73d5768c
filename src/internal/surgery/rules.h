#pragma once

#include "internal/rewrite/rewriter.h"

// The rewrite rules, by their files under src/surgery/rules.
namespace graftwork::rules {

using rewrite::Rule;

// no_ops.cpp

Rule remove_identity();
Rule remove_identity_of_constant();

/// A Cast, Reshape or Expand that changes nothing. Needs facts.
Rule remove_no_op();

// shape_arithmetic.cpp; these need facts.

/// Gives a Reshape a constant shape, where 0 and -1 can say what its shape arithmetic says.
Rule make_reshape_static();

/// Bypasses shape arithmetic whose result is one of its operands.
Rule forward_equal_shape();

// fuse_affine.cpp

/// Folds the BatchNormalization, Mul and Add nodes that follow a Conv, ConvTranspose or Gemm, and
/// act on each channel with constants, into its weight and bias.
Rule fuse_affine();

// transposes.cpp

Rule merge_transposes();
Rule remove_identity_transpose();

/// A Transpose that moves only axes of size 1 is a Reshape, which costs nothing. Needs facts.
Rule transpose_to_reshape();

/// The same, but it leaves those that `sink_transpose` may yet move.
Rule settled_transpose_to_reshape();

/// Reads a shape before the Transpose that puts the channels last.
Rule hoist_shape();

// sink_transpose.cpp

/// Moves a Transpose that puts the channels last past a node that can work on either layout, unless
/// another operand would need a Transpose of its own. Needs facts, and serves one `apply_rules`.
Rule sink_transpose();

}  // namespace graftwork::rules
