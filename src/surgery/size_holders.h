#pragma once

#include <optional>
#include <vector>

#include "internal/analysis/evaluation.h"

namespace graftwork::surgery {

/// An axis of an input, with the size that the model was made for.
struct VariedSize {
  const Value* input = nullptr;
  size_t axis = 0;
  int64_t original = 0;
};

/// The first node that works at the original sizes and not in a trial with others: it becomes
/// invalid, or has the old size built in and would mix up or drop elements.
std::optional<InferenceFailure> find_size_holder(const Graph& graph, const Evaluation& original,
                                                 const Evaluation& trial,
                                                 const std::vector<VariedSize>& varied);

}  // namespace graftwork::surgery
