#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "graftwork/tensor/tensor.h"

namespace graftwork {

class Graph;

/// The part of an object's message that the IR does not model, in its file format's own encoding.
/// Only that format's reader and writer look inside; everything else carries it along.
using Unmodelled = std::string;

struct Property {
  std::string key;
  std::string value;
};

/// Where a tensor's bytes were in the file that it came from.
enum class Placement : uint8_t { Unspecified, Inline, External };

/// A tensor as a model holds it: an initializer, or the value of an attribute.
struct Constant {
  Tensor tensor;
  std::string name;  ///< Of an attribute's tensor. An initializer goes by its value's name.
  std::string doc;
  std::vector<Property> metadata;
  Placement placement = Placement::Unspecified;
  Unmodelled unmodelled;
};

struct SparseConstant {
  Constant values;
  Constant indices;
  Shape shape;
  Unmodelled unmodelled;
};

using SparseConstantPtr = std::shared_ptr<const SparseConstant>;

/// Graphs are owned by the graph that holds the node; see `Graph::add_subgraph`. `std::monostate`
/// stands for a reference, or for a kind of value that is kept in `Attribute::unmodelled`.
using AttributeValue =
    std::variant<std::monostate, float, int64_t, std::string, Constant, SparseConstantPtr, Graph*,
                 std::vector<float>, std::vector<int64_t>, std::vector<std::string>,
                 std::vector<Constant>, std::vector<SparseConstantPtr>, std::vector<Graph*>>;

struct Attribute {
  std::string name;
  AttributeValue value;
  std::string reference;  ///< In a function: the caller's attribute that supplies the value.
  Unmodelled unmodelled;

  /// The value, or null if it is not a `T`.
  template <typename T>
  const T* get() const {
    return std::get_if<T>(&value);
  }

  /// The values of type `T` that the attribute holds, whether one or a list.
  template <typename T>
  std::span<const T> all() const {
    if (const auto* list = get<std::vector<T>>()) {
      return *list;
    }
    const T* single = get<T>();
    return {single, single != nullptr ? 1U : 0U};
  }
};

/// The attribute's value as the same kind as `example`, if whole numbers as floats or one value as
/// a list make it so. Otherwise as it is.
AttributeValue in_kind(const Attribute& attribute, const AttributeValue& example);

}  // namespace graftwork
