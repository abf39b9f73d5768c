#pragma once

#include "internal/rewrite/rule.h"

// The clean-ups of `optimize`, by their files under src/surgery/simplifying. All need facts.
namespace graftwork::rules {

using rewrite::Rule;

// common_subexpressions.cpp

/// Uses the first of the nodes in one graph that compute the same. It serves one `apply_rules`,
/// with no other rule beside it.
Rule merge_common_subexpressions();

// reshapes.cpp

/// A chain of Reshape, Flatten, Squeeze and Unsqueeze becomes one node, or none.
Rule merge_reshapes();

/// A Transpose of the last two axes needs no Reshapes that merge and restore the others.
Rule transpose_in_place();

// slices.cpp

Rule merge_slices();
Rule merge_concats();

/// Takes sizes from where a Concat got them, and as vectors at once.
Rule shorten_size_arithmetic();

// neutral_nodes.cpp

/// Adding zeros, multiplying by ones, padding by nothing, a Dropout at rest and their like.
Rule remove_neutral_node();

/// Skips a Cast to a type that holds every value of the first.
Rule merge_casts();

// linear_layers.cpp

Rule fuse_pad_into_conv();
Rule fuse_gemm();

}  // namespace graftwork::rules
