#pragma once

#include "convert/tensorflow_builder.h"

namespace graftwork::convert {

/// The value of each key, or the scalar `fallback`. The keys are strings or integers.
Expr look_up(const Table& table, const Expr& keys, const Expr& fallback);

Expr text_constant(Builder& builder, const std::string& text);

}  // namespace graftwork::convert
