#include "bindings.h"
#include "callback.h"
#include "internal/commands/report.h"
#include "long_call.h"

namespace graftwork::python {
namespace {

void translate(const std::exception_ptr& thrown, void* /*unused*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const std::bad_cast&) {
    PyErr_SetString(PyExc_TypeError, "a callback has returned something of the wrong type");
  } catch (const Error& error) {
    const nb::object exception =
        call_back(helper("graftwork.errors", "from_code"),
                  std::string(commands::code_name(error.code())), to_python_bytes(error.what()),
                  to_python_bytes(error.file()), to_python_bytes(error.subject()));
    PyErr_SetObject(exception.type().ptr(), exception.ptr());
  }
}

void bind_all(nb::module_& module) {
  module.attr("version") = GRAFTWORK_VERSION;
  nb::set_leak_warnings(false);  // A notebook or a traceback may hold a model until the end.
  nb::register_exception_translator(translate);
  nb::module_::import_("atexit").attr("register")(nb::cpp_function(LongCall::cancel_all));
  for (const auto bind : {bind_tensors, bind_graph, bind_models, bind_commands, bind_checkpoints,
                          bind_patterns, bind_network, bind_layers}) {
    bind(module);
  }
}

}  // namespace
}  // namespace graftwork::python

NB_MODULE(_core, module) { graftwork::python::bind_all(module); }
