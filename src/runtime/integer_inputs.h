#pragma once

#include <optional>

#include "graftwork/formats/onnx/inference.h"

namespace graftwork {

/// What an integer input is for, judging by the nodes that it reaches.
struct IntegerUses {
  std::optional<double> last_index;     ///< The last that all the tables it indexes have.
  bool must_be_positive = false;        ///< A size or a divisor.
  bool is_length = false;               ///< It says how much of a sequence counts.
  std::optional<int64_t> longest;       ///< The size of that sequence, where the graph shows it.
  std::optional<double> special_value;  ///< One that the graph looks for, such as a padding id.
};

IntegerUses find_integer_uses(const Value& input, const Inference& types);

}  // namespace graftwork
