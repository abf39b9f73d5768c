#include "graftwork/formats/onnx/text.h"
#include "graftwork/graph/copy.h"
#include "graftwork/graph/edit.h"
#include "internal/formats/onnx/message.h"
#include "internal/formats/onnx/schema.h"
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

using Entries = std::vector<std::pair<std::string, std::string>>;

Entries metadata_of(const HeldModel& model) {
  Entries entries;
  for (const auto& [key, value] : model.metadata) {
    entries.emplace_back(key, value);
  }
  return entries;
}

void set_metadata(HeldModel& model, const Entries& entries) {
  if (model.dialect != Dialect::Onnx) {
    throw misuse("a TensorFlow graph has no place for metadata; convert it to ONNX first");
  }
  model.metadata.clear();
  for (const auto& [key, value] : entries) {
    model.metadata.push_back({key, value});
  }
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

ValueType HeldModel::type_of(const Value& value) {
  if (const std::optional<Tensor> tensor = fixed_tensor(value, *this)) {
    return ValueType::tensor(tensor->dtype(), tensor->shape());
  }
  const ValueType& declared = declared_type(value);
  if (dialect != Dialect::Onnx || value.is_input() || (declared.shape && !guard_)) {
    return declared;
  }
  if (!types_) {
    types_ = std::make_unique<InferenceOnDemand>(*this);
  }
  return types_->type_of(value);
}

std::string HeldModel::fresh_name(const std::string& wanted, const Graph& graph) {
  NameSupply& names = names_ ? *names_ : names_.emplace(*this);
  std::string name = names.fresh(wanted);
  while (graph.resolve(name) != nullptr) {  // Python has given it to a value since.
    name = names.fresh(wanted);
  }
  return name;
}

void HeldModel::settle() {
  if (guard_) {
    guard_->refresh();
    guard_.reset();
    types_.reset();
  }
}

void bind_models(nb::module_& module) {
  nb::class_<HeldModel>(module, "Model")
      .def_prop_ro("graph",
                   [](const ModelPtr& self) { return Handle<Graph>{self, self->graph.get()}; })
      .def_prop_ro("is_onnx", [](const HeldModel& self) { return self.dialect == Dialect::Onnx; })
      .def_prop_ro("opset",
                   [](const HeldModel& self) { return find_opset_version(self.opsets, ""); })
      .def_prop_rw("metadata", metadata_of, set_metadata)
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
