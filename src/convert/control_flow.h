#pragma once

#include <functional>

#include "convert/tensorflow_builder.h"

// If and Loop from functions that make their bodies, which may be called more than once.
namespace graftwork::convert {

using BranchMaker = std::function<Exprs()>;

/// As TensorFlow's conditions are: a scalar is true unless it is 0, and a larger tensor unless it
/// is empty.
Expr as_condition(const Expr& x);

/// Only the branch that is taken, if the condition is a constant.
Exprs make_if(const Expr& condition, const BranchMaker& then, const BranchMaker& otherwise);

/// Gives the state once the condition fails. Each of its tensors may change its shape on the way.
/// `is_stacked` tells for each state whether it is a list that is only stacked after the loop.
Exprs make_while(const Exprs& initial, const std::function<Expr(const Exprs&)>& condition,
                 const Builder::BuildBody& step, const std::vector<bool>& is_stacked = {});

/// Whether all that reads a TensorFlow value takes it for a list of elements of one shape.
bool is_only_stacked(const Value& list);

/// Calls `step` with the index, an int64 scalar, and the state. It returns the new state, and then
/// any tensors to be stacked over the steps, which follow the last state in the result.
Exprs make_for(const Expr& count, const Exprs& initial,
               const std::function<Exprs(const Expr& index, const Exprs& state)>& step);

}  // namespace graftwork::convert
