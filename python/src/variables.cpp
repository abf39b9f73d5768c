#include "variables.h"

#include <algorithm>

#include "graftwork/network/layers.h"
#include "values.h"

namespace graftwork::python {
namespace {

bool is_python_number(nb::handle object) {
  return nb::isinstance<nb::int_>(object) || nb::isinstance<nb::float_>(object);
}

/// Converts to an operand at Python's line. Naming `Variable` makes its operators visible.
template <typename = Variable>
struct Located {
  nb::handle object;

  operator Operand() const { return to_operand(object); }  // NOLINT(*-explicit-*)
};

using Side = const Located<>&;

/// `reflected` may be null: Python swaps the sides of a comparison itself.
void bind_operator(nb::class_<Variable>& variable, const char* name, const char* reflected,
                   Variable (*apply)(Side, Side)) {
  using Self = nb::handle_t<Variable>;
  variable.def(
      name, [apply](Self self, const VariableLike& other) { return apply({self}, {other}); },
      nb::is_operator());
  if (reflected != nullptr) {
    variable.def(
        reflected, [apply](Self self, const VariableLike& other) { return apply({other}, {self}); },
        nb::is_operator());
  }
}

Variable multiply_matrices(Side left, Side right) {
  const Network::Variables operands =
      to_operands({nb::borrow<VariableLike>(left.object), nb::borrow<VariableLike>(right.object)});
  return layers::matmul(operands[0], operands[1], caller());
}

/// Lists and dicts find a variable by `==`, so only a number or an array is compared by element.
nb::object compare(nb::handle self, nb::handle other, bool wants_equal) {
  if (is_python_number(other) || nb::hasattr(other, "__array__")) {
    const Variable is_equal = layers::equal(to_operand(self), to_operand(other));
    return nb::cast(wants_equal ? is_equal : !Located<>{nb::cast(is_equal)});
  }
  const bool is_same =
      nb::isinstance<Variable>(other) && nb::cast<Variable>(self) == nb::cast<Variable>(other);
  return nb::bool_(is_same == wants_equal);
}

std::variant<int64_t, Variable> to_index(nb::handle given, Network& network) {
  if (!is_variable_like(given)) {
    throw nb::type_error("an index is an integer, a slice, None, ..., a Variable or an array");
  }
  if (nb::isinstance<nb::int_>(given)) {
    return int64_t{PyNumber_AsSsize_t(given.ptr(), nullptr)};  // It clamps, as slices do.
  }
  return to_variable(nb::borrow<VariableLike>(given), network);
}

layers::Subscript to_subscript(nb::handle given, Network& network) {
  if (given.is_none()) {
    return layers::NewAxis();
  }
  if (given.is(nb::ellipsis())) {
    return layers::Ellipsis();
  }
  if (!nb::isinstance<nb::slice>(given)) {
    return std::visit([](const auto& index) { return layers::Subscript(index); },
                      to_index(given, network));
  }
  const auto bound = [&](const char* name) {
    const nb::object part = given.attr(name);
    return part.is_none() ? layers::Slice::Bound() : to_index(part, network);
  };
  return layers::Slice{bound("start"), bound("stop"), bound("step")};
}

Variable get_item(const Variable& self, nb::handle key) {
  Network network = self.network(caller());
  std::vector<layers::Subscript> subscripts;
  for (const nb::handle part :
       nb::isinstance<nb::tuple>(key) ? nb::borrow<nb::tuple>(key) : nb::make_tuple(key)) {
    subscripts.push_back(to_subscript(part, network));
  }
  return layers::subscript(self, subscripts, caller());
}

void bind_operators(nb::class_<Variable>& variable) {
  bind_operator(variable, "__add__", "__radd__", [](Side x, Side y) { return x + y; });
  bind_operator(variable, "__sub__", "__rsub__", [](Side x, Side y) { return x - y; });
  bind_operator(variable, "__mul__", "__rmul__", [](Side x, Side y) { return x * y; });
  bind_operator(variable, "__truediv__", "__rtruediv__", [](Side x, Side y) { return x / y; });
  bind_operator(variable, "__and__", "__rand__", [](Side x, Side y) { return x & y; });
  bind_operator(variable, "__or__", "__ror__", [](Side x, Side y) { return x | y; });
  bind_operator(variable, "__pow__", "__rpow__",
                [](Side x, Side y) { return layers::power(x, y); });
  bind_operator(variable, "__lt__", nullptr, [](Side x, Side y) { return x < y; });
  bind_operator(variable, "__gt__", nullptr, [](Side x, Side y) { return x > y; });
  bind_operator(variable, "__le__", nullptr, [](Side x, Side y) { return x <= y; });
  bind_operator(variable, "__ge__", nullptr, [](Side x, Side y) { return x >= y; });
  bind_operator(variable, "__matmul__", "__rmatmul__", multiply_matrices);
  variable.def("__neg__", [](nb::handle_t<Variable> self) { return -Located<>{self}; })
      .def("__invert__", [](nb::handle_t<Variable> self) { return !Located<>{self}; })
      .def("__getitem__", get_item, nb::arg().none())
      .def(
          "__eq__", [](nb::handle self, nb::handle other) { return compare(self, other, true); },
          nb::arg().none(), nb::sig("def __eq__(self, other: object, /) -> typing.Any"))
      .def(
          "__ne__", [](nb::handle self, nb::handle other) { return compare(self, other, false); },
          nb::arg().none(), nb::sig("def __ne__(self, other: object, /) -> typing.Any"))
      .def("__hash__", &Variable::hash)
      .def("__bool__", [](const Variable& /*self*/) -> bool {
        throw nb::type_error(
            "a Variable has no truth value until the model runs; use `is None`, "
            "& and |, or an If or Where layer");
      });
  variable.attr("__array_ufunc__") = nb::none();  // Or NumPy would add a layer for each element.
  variable.attr("__iter__") = nb::none();         // Or Python would index it without end.
}

}  // namespace

Location caller() {
  auto frame = nb::borrow(reinterpret_cast<PyObject*>(PyEval_GetFrame()));
  for (; frame.is_valid() && !frame.is_none(); frame = frame.attr("f_back")) {
    if (!frame.attr("f_globals").attr("get")("__package__").equal(nb::str("graftwork"))) {
      return {nb::cast<const char*>(frame.attr("f_code").attr("co_filename")),
              nb::cast<uint32_t>(frame.attr("f_lineno"))};
    }
  }
  return {"python", 0};
}

bool is_variable_like(nb::handle object) {
  return nb::isinstance<Variable>(object) || nb::isinstance<Tensor>(object) ||
         (is_python_number(object) && !nb::isinstance<nb::bool_>(object)) ||
         nb::isinstance<nb::list>(object) || nb::isinstance<nb::tuple>(object) ||
         nb::hasattr(object, "__array__");
}

Variable to_variable(const VariableLike& given, Network& network) {
  return nb::isinstance<Variable>(given) ? nb::cast<Variable>(given)
                                         : network.constant(to_tensor(given));
}

Network::Variables to_operands(const std::vector<std::optional<VariableLike>>& given) {
  const auto is_variable = [](const auto& each) { return each && nb::isinstance<Variable>(*each); };
  const auto first = std::ranges::find_if(given, is_variable);
  if (first == given.end()) {
    throw nb::type_error("one operand must be a Variable; Network.constant makes one");
  }
  const auto known = nb::cast<Variable>(first->value_or(VariableLike()));
  Network::Variables variables;
  for (const std::optional<VariableLike>& each : given) {
    if (!each) {
      variables.emplace_back();
    } else {
      variables.push_back(is_variable(each) ? nb::cast<Variable>(*each)
                                            : known.constant_like(to_tensor(*each), caller()));
    }
  }
  return variables;
}

Operand to_operand(nb::handle given) {
  if (nb::isinstance<Variable>(given)) {
    return {nb::cast<Variable>(given), caller()};
  }
  return is_python_number(given) ? Operand(nb::cast<double>(given), caller())
                                 : Operand(to_tensor(given), caller());
}

void bind_variable(nb::class_<Variable>& variable) {
  variable.def_prop_ro("name", &Variable::name)
      .def_prop_ro("dtype", [](const Variable& self) { return dtype_name(self.type()); })
      .def_prop_ro("shape", [](const Variable& self) { return sizes_of(self.type()); })
      .def_prop_ro("is_input", &Variable::is_input)
      .def_prop_ro("is_output", &Variable::is_output)
      .def_prop_ro("producer", &Variable::producer)
      .def_prop_ro("users", &Variable::users)
      .def("__repr__", [](const Variable& self) {
        return "<Variable '" + self.name() + "' " + format_type(self.type()) + ">";
      });
  bind_operators(variable);
}

}  // namespace graftwork::python
