#pragma once

#include "bindings.h"
#include "graftwork/network/handles.h"

namespace graftwork::python {

/// The innermost line of Python outside this package. The file's name lasts as long as the call.
inline Location caller() {
  auto frame = nb::borrow(reinterpret_cast<PyObject*>(PyEval_GetFrame()));
  for (; frame.is_valid() && !frame.is_none(); frame = frame.attr("f_back")) {
    if (!frame.attr("f_globals").attr("get")("__package__").equal(nb::str("graftwork"))) {
      return {nb::cast<const char*>(frame.attr("f_code").attr("co_filename")),
              nb::cast<uint32_t>(frame.attr("f_lineno"))};
    }
  }
  return {"python", 0};
}

}  // namespace graftwork::python
