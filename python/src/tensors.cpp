#include <nanobind/ndarray.h>

#include "callback.h"
#include "graftwork/tensor/tensor.h"
#include "long_call.h"
#include "values.h"

namespace graftwork::python {
namespace {

using Buffer = nb::ndarray<uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
using ConstBuffer = nb::ndarray<const uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

Tensor borrow(const std::string& dtype, const Shape& shape, const ConstBuffer& buffer) {
  return {parse_dtype(dtype), shape,
          borrowed_source(std::as_bytes(std::span(buffer.data(), buffer.size())),
                          std::make_shared<ConstBuffer>(buffer))};
}

Tensor from_strings(const Shape& shape, const std::vector<nb::bytes>& items) {
  std::vector<std::string> strings;
  for (const nb::bytes& item : items) {
    strings.push_back(to_string(item));
  }
  return Tensor::from_strings(shape, strings);
}

nb::object strings_in(const Tensor& tensor) {
  return from_attribute(tensor.leading_strings(tensor.element_count()));
}

void read_into(const std::vector<Tensor>& tensors, const std::vector<Buffer>& buffers,
               unsigned threads, nb::handle watcher) {
  std::vector<SourcePtr> sources;
  for (const Tensor& tensor : tensors) {
    sources.push_back(tensor.source());
  }
  std::vector<Bytes> targets;
  for (const Buffer& buffer : buffers) {
    targets.push_back(std::as_writable_bytes(std::span(buffer.data(), buffer.size())));
  }
  LongCall call(watcher);
  call.run([&] { copy_to_memory(sources, targets, call.execution(threads)); });
}

nb::object to_numpy(const Tensor& tensor) {
  return call_back(helper("graftwork._arrays", "to_numpy"), Tensor(tensor));
}

}  // namespace

void bind_tensors(nb::module_& module) {
  nb::class_<Tensor>(module, "Tensor", "A dtype, a shape and bytes that are read when asked for.")
      .def_prop_ro("dtype", [](const Tensor& tensor) { return name_of(tensor.dtype()); })
      .def_prop_ro("shape", &Tensor::shape)
      .def_prop_ro("nbytes", &Tensor::byte_size)
      .def_prop_ro("is_stripped", &Tensor::is_absent)
      .def("numpy", to_numpy, nb::sig("def numpy(self) -> numpy.typing.NDArray[typing.Any]"),
           "Reads it into a new array.")
      .def(
          "is_same",
          [](const Tensor& one, const Tensor& other) { return one.source() == other.source(); },
          "other"_a, "Whether the two share their bytes.")
      .def("__repr__", [](const Tensor& tensor) {
        return "<Tensor " + name_of(tensor.dtype()) + " " + format_shape(tensor.shape()) + ">";
      });
  module.def("borrow", borrow, "dtype"_a, "shape"_a, "buffer"_a.noconvert());
  module.def("from_strings", from_strings, "shape"_a, "items"_a);
  module.def("strings_in", strings_in, "tensor"_a);
  module.def("read_into", read_into, "tensors"_a, "buffers"_a.noconvert(), "threads"_a,
             "watcher"_a.none());
}

}  // namespace graftwork::python
