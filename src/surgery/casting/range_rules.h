#pragma once

#include "surgery/casting/range_analysis.h"

namespace graftwork::casting {

/// One output of a node whose inputs have their ranges.
struct Result {
  const Node& node;
  size_t slot;
  const TypedModel& types;
  const RangeAnalysis& ranges;

  /// What is assumed of any value of its type. It has an origin of its own.
  Range usual;

  const Range& input(size_t index) const { return ranges.of(node.input(index)); }
};

Range range_of_result(const Result& result);

/// Whether it sums products of its inputs, as a trained layer does.
bool is_layer(const Node& node);

/// Whether a layer must compute in float32 to read that input.
bool is_unfit_for_layer(const Range& input, size_t slot);

/// Whether the value is a trained weight by its size, or a view of one.
bool is_weight(const Value* value, const TypedModel& types, const RangeAnalysis& ranges);

}  // namespace graftwork::casting
