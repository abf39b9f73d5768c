#pragma once

#include <cxxabi.h>
#include <unistd.h>

#include "bindings.h"

// At exit, Python ends a daemon thread that wants the GIL by unwinding it. Destructors would then
// touch Python's objects without the GIL, so such a thread is stopped before it reaches any.
namespace graftwork::python {

[[noreturn]] inline void wait_for_exit() {
  while (true) {
    ::pause();
  }
}

/// Every call from C++ of a function written in Python goes through here.
template <typename... Arguments>
nb::object call_back(nb::handle function, Arguments&&... arguments) {
  const nb::tuple tuple = nb::make_tuple(std::forward<Arguments>(arguments)...);
  PyObject* result = nullptr;
  try {
    result = PyObject_CallObject(function.ptr(), tuple.ptr());
  } catch (const abi::__forced_unwind&) {
    wait_for_exit();
  }
  if (result == nullptr) {
    throw nb::python_error();
  }
  return nb::steal(result);
}

/// A function of one of the package's modules.
inline nb::object helper(const char* module, const char* name) {
  return nb::module_::import_(module).attr(name);
}

}  // namespace graftwork::python
