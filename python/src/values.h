#pragma once

#include "bindings.h"

// Types, shapes, tensors and attributes, as Python writes them.
namespace graftwork::python {

/// Each a size, a name, or None.
using Sizes = std::vector<std::optional<std::variant<int64_t, std::string>>>;

/// A name, or a type of NumPy or PyTorch. None is `Undefined`.
DType to_dtype(nb::handle dtype);

ValueType to_type(nb::handle dtype, const std::optional<Sizes>& shape);
std::optional<std::string> dtype_name(const ValueType& type);
std::optional<Sizes> sizes_of(const ValueType& type);

/// A `Tensor` as it is, or a copy of anything that NumPy makes an array of.
Tensor to_tensor(nb::handle array);

/// A subgraph that a network has made, to be given to one of its layers.
struct Body {
  Graph* graph;
};

using PythonAttributes = std::map<std::string, nb::object>;

Attribute to_attribute(const std::string& name, nb::handle value);
std::vector<Attribute> to_attributes(const PythonAttributes& attributes);

/// None for a kind that Python has no form of. Graphs need the model that they are of.
nb::object from_attribute(const AttributeValue& value, const ModelPtr& model = nullptr);
PythonAttributes from_attributes(std::span<const Attribute> attributes,
                                 const ModelPtr& model = nullptr);

/// An object of a model's graph, which keeps the model alive.
template <typename T>
struct Handle {
  ModelPtr model;
  T* object;

  /// Throws if it has been erased.
  T& operator*() const {
    if (object->is_erased()) {
      throw misuse("that part of the graph has been erased");
    }
    return *object;
  }
  T* operator->() const { return &**this; }

  T& edited() const {
    model->begin_edit(**this);
    return *object;
  }

  /// Throws unless it is of that model.
  T& in(const ModelPtr& owner) const {
    if (model != owner) {
      throw misuse("that part of the graph is of another model");
    }
    return **this;
  }

  bool operator==(const Handle& other) const { return object == other.object; }
};

template <typename T>
std::optional<Handle<T>> handle_to(T* object, const ModelPtr& model) {
  return object != nullptr ? std::optional(Handle<T>{model, object}) : std::nullopt;
}

/// None of the objects may be null.
template <typename Pointers>
auto handles_to(const Pointers& objects, const ModelPtr& model) {
  std::vector<Handle<std::remove_pointer_t<typename Pointers::value_type>>> handles;
  for (auto* const object : objects) {
    handles.push_back({model, object});
  }
  return handles;
}

}  // namespace graftwork::python
