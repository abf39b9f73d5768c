#pragma once

#include <algorithm>

#include "internal/rewrite/expr.h"

// A permutation is a Transpose's `perm`.
namespace graftwork::rules {

using rewrite::Integers;

/// Empty for another node, and for a Transpose that leaves it out.
inline Integers permutation_of(const Node* node) {
  return node != nullptr && node->is("Transpose") ? node->attribute_or<Integers>("perm", {})
                                                  : Integers();
}

/// Entry i of the result is entry `permutation[i]` of the list.
inline Integers permute(const Integers& list, const Integers& permutation) {
  Integers result;
  for (const int64_t index : permutation) {
    result.push_back(list.at(index));
  }
  return result;
}

inline Integers inverse_of(const Integers& permutation) {
  Integers inverse(permutation.size());
  for (size_t place = 0; place < permutation.size(); ++place) {
    inverse.at(permutation[place]) = static_cast<int64_t>(place);
  }
  return inverse;
}

inline Integers channels_last_permutation(size_t rank) {
  Integers axes = rewrite::axes_between(0, static_cast<int64_t>(rank));
  std::rotate(axes.begin() + 1, axes.begin() + 2, axes.end());
  return axes;
}

inline bool puts_channels_last(const Integers& permutation) {
  return permutation.size() > 2 && permutation == channels_last_permutation(permutation.size());
}

}  // namespace graftwork::rules
