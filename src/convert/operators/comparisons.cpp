#include <cmath>

#include "convert/rules.h"

namespace graftwork::convert {
namespace {

Expr are_equal(const Call& call) {
  if (!call.flag("incompatible_shape_error", true) && call[0].rank() != 0 && call[1].rank() != 0) {
    for (int64_t back = 1; back <= std::min(call[0].rank(), call[1].rank()); ++back) {
      const int64_t left = call[0].fixed_size(-back);
      const int64_t right = call[1].fixed_size(-back);
      if (left != right && left != 1 && right != 1) {
        return cast(call[0].scalar(0), DType::Bool);
      }
    }
  }
  return equal(call[0], call[1]);
}

/// A condition that is a vector chooses whole rows.
Results select_rows(const Call& call) {
  const Expr& condition = call[0];
  const Integers axes = condition.rank() == 1 ? axes_between(1, call[1].rank()) : Integers();
  return where(unsqueeze(condition, axes), call[1], call[2]);
}

}  // namespace

Family comparisons() {
  return {"Comparisons and logic",
          {
              {"ApproximateEqual",
               [](const Call& call) {
                 return op("Abs", {call[0] - call[1]}) < call.number("tolerance", 1e-5F);
               }},
              {"Equal", are_equal},
              {"Greater", same_as("Greater")},
              {"GreaterEqual", [](const Call& call) { return call[0] >= call[1]; }},
              {"IsFinite", [](const Call& call) { return op("Abs", {call[0]}) < INFINITY; }},
              {"IsInf", [](const Call& call) { return equal(op("Abs", {call[0]}), INFINITY); }},
              {"IsNan", [](const Call& call) { return !equal(call[0], call[0]); }},
              {"Less", same_as("Less")},
              {"LessEqual", [](const Call& call) { return call[0] <= call[1]; }},
              {"LogicalAnd", same_as("And")},
              {"LogicalNot", same_as("Not")},
              {"LogicalOr", same_as("Or")},
              {"NotEqual", [](const Call& call) { return !are_equal(call); }},
              {"Select", select_rows},
              {"SelectV2", same_as("Where")},
          }};
}

}  // namespace graftwork::convert
