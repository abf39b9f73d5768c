#pragma once

#include <map>
#include <string>

#include "graftwork/runtime/inputs.h"

namespace graftwork {

/// Whether a name holds a lower-case word, in any case.
bool mentions(const std::string& name, std::string_view word);

/// Chooses the inputs' shapes so that they agree with each other.
class ShapeChooser {
 public:
  explicit ShapeChooser(const FreeSizes& sizes) : free_(sizes) {}

  /// Throws if the shape does not fit the input. Others then follow its named dimensions.
  void fix(const Value& input, const Shape& shape);

  /// A derived size, such as a total length, needs the other inputs to be chosen first.
  static bool has_derived_size(const Value& input);

  Shape choose(const Value& input);

 private:
  int64_t size_of(const std::string& symbol, size_t axis, size_t rank);

  FreeSizes free_;
  std::map<std::string, int64_t> sizes_;
  int64_t past_ = 0;
  int64_t length_ = 0;
};

}  // namespace graftwork
