#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "graftwork/graph/model.h"

namespace graftwork::python {

namespace nb = nanobind;
using namespace nb::literals;

using ModelPtr = std::shared_ptr<Model>;

void bind_tensors(nb::module_& module);
void bind_graph(nb::module_& module);
void bind_models(nb::module_& module);
void bind_commands(nb::module_& module);
void bind_checkpoints(nb::module_& module);
void bind_patterns(nb::module_& module);
void bind_network(nb::module_& module);
void bind_layers(nb::module_& module);

inline Error misuse(const std::string& cause) { return {ErrorCode::InvalidArgument, cause}; }

inline std::string to_string(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }
inline nb::bytes to_python_bytes(const std::string& bytes) {
  return nb::bytes(bytes.data(), bytes.size());
}

}  // namespace graftwork::python
