#pragma once

#include <string>

#include "graftwork/graph/value_type.h"

// How `Inference` spells its symbols.
namespace graftwork {

/// Parts the model's name for a dimension from the number that makes the symbol unique.
inline constexpr char kSymbolMark = '\x1f';

/// Ends the symbol of a list's element that is no size, such as `n - 5`.
inline constexpr char kSignedMark = '?';

inline bool is_not_negative(const Dimension& element) {
  return element.size ? *element.size >= 0
                      : !element.symbol.empty() && !element.symbol.ends_with(kSignedMark);
}

/// What a model would call it; empty for a number, or a size that has no name.
inline std::string name_of(const Dimension& inferred) {
  return inferred.symbol.substr(0, inferred.symbol.rfind(kSymbolMark));
}

}  // namespace graftwork
