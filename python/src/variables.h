#pragma once

#include "bindings.h"
#include "graftwork/network/network.h"

// A network's variables, and what Python may give in their place.
namespace graftwork::python {

/// The innermost line of Python outside this package. The file's name lasts as long as the call.
Location caller();

/// Not a bool, which is what `==` of two variables gives.
bool is_variable_like(nb::handle object);

/// A variable, or an array, a list or a number that becomes a constant.
class VariableLike : public nb::object {
  NB_OBJECT_DEFAULT(VariableLike, object, "Variable | numpy.typing.ArrayLike", is_variable_like)
};

/// A constant keeps its own type.
Variable to_variable(const VariableLike& given, Network& network);

/// The operands of one layer, of which the constants are like the first variable. None is left out.
Network::Variables to_operands(const std::vector<std::optional<VariableLike>>& given);

Operand to_operand(nb::handle given);

void bind_variable(nb::class_<Variable>& variable);

}  // namespace graftwork::python
