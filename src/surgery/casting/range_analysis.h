#pragma once

#include <unordered_map>
#include <unordered_set>

#include "surgery/casting/constant_ranges.h"
#include "surgery/casting/typed_model.h"

namespace graftwork::casting {

/// The range of each value of a model, found from its inputs and constants.
class RangeAnalysis {
 public:
  RangeAnalysis(const TypedModel& types, ConstantRanges& constants, DType to);

  /// Zero for null.
  const Range& of(const Value* value) const;

 private:
  void analyze(const Graph& graph);
  Range of_input(const Value& input);
  Range of_type(const Value& value);

  const TypedModel* types_;
  ConstantRanges* constants_;
  std::unordered_set<const Value*> masks_;
  std::unordered_set<const Node*> amplifying_;
  std::unordered_map<const Value*, Range> ranges_;
  uint64_t origins_ = 0;
};

}  // namespace graftwork::casting
