#include "graftwork/formats/onnx/text.h"
#include "graftwork/graph/copy.h"
#include "graftwork/graph/edit.h"
#include "internal/formats/onnx/message.h"
#include "values.h"

namespace graftwork::python {
namespace {

using DataFiles = std::map<std::string, Tensor>;

/// A ModelProto's bytes, and the tensors that it refers to as data files.
std::pair<nb::bytes, DataFiles> to_skeleton(HeldModel& model) {
  model.settle();
  if (model.dialect != Dialect::Onnx) {
    throw Error(ErrorCode::Unsupported, "is a TensorFlow model; convert it to ONNX first",
                model.origin.path());
  }
  const OnnxMessage message = to_skeleton_message(model);
  DataFiles files;
  for (const auto& [location, bytes] : message.data_files) {
    files.emplace(location, Tensor(DType::UInt8, {static_cast<int64_t>(bytes->size())}, bytes));
  }
  return {to_python_bytes(message.bytes), files};
}

ModelPtr from_skeleton(const nb::bytes& bytes, const DataFiles& files) {
  OnnxMessage message = {to_string(bytes)};
  for (const auto& [location, tensor] : files) {
    message.data_files.push_back({location, tensor.source()});
  }
  return std::make_shared<HeldModel>(from_message(message));
}

}  // namespace

void HeldModel::begin_edit() {
  if (is_being_searched) {
    throw misuse("a pattern's callbacks may not edit the graph");
  }
  if (guard_ || dialect != Dialect::Onnx) {
    return;
  }
  try {
    sort_nodes(*this);
    guard_.emplace(*this);
  } catch (const Error&) {
    return;  // It is broken already, and this edit may be part of its repair.
  }
}

void HeldModel::settle() {
  if (guard_) {
    guard_->refresh();
    guard_.reset();
  }
}

void bind_models(nb::module_& module) {
  nb::class_<HeldModel>(module, "Model")
      .def_prop_ro("graph",
                   [](const ModelPtr& self) { return Handle<Graph>{self, self->graph.get()}; })
      .def_prop_ro("is_onnx", [](const HeldModel& self) { return self.dialect == Dialect::Onnx; })
      .def_prop_ro("node_count", [](const HeldModel& self) { return self.graph->node_count(); })
      .def("copy",
           [](HeldModel& self) {
             self.settle();
             return std::make_shared<HeldModel>(copy_model(self));
           })
      .def("to_skeleton", to_skeleton);
  module.def("from_skeleton", from_skeleton, "message"_a, "data_files"_a);
  module.def(
      "parse_model",
      [](const std::string& text) { return std::make_shared<HeldModel>(parse_onnx_model(text)); },
      "text"_a);
}

}  // namespace graftwork::python
