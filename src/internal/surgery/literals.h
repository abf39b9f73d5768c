#pragma once

#include <optional>

#include "graftwork/graph/model.h"

// A literal is a constant from a user: an array, or a string tensor of words such as "0.5" or
// "true", which keep every digit until their type is known.
namespace graftwork {

/// Nothing if a value is no number of that type. Floats are rounded, but none to infinity, and no
/// word to zero.
std::optional<Tensor> literal_as(const Tensor& literal, DType dtype);

/// As `literal_as`, and throws if that gives nothing.
Tensor require_literal_as(const Tensor& literal, DType dtype);

/// The type of an array. For words, the first of bool, int64, float32 and string that they spell.
DType natural_type(const Tensor& literal);

/// The literal in the input's type, and broadcast to its shape if that is fixed. Throws, naming the
/// input, if it does not fit.
Tensor literal_for_input(const Tensor& literal, const Value& input);

}  // namespace graftwork
