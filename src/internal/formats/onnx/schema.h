#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "graftwork/graph/model.h"

namespace graftwork {

/// libonnx takes about 10 ms to build its table of operators when it is first needed, as it is by
/// every save. A program that minds can call this early, on another thread.
void load_standard_operators();

/// What ONNX says about one of its operators, in one opset. Copies are cheap.
class Schema {
 public:
  enum class Side : uint8_t { Input, Output };

  /// Nothing if the opsets do not define the operator.
  static std::optional<Schema> find(const Operator& op, std::span<const Opset> opsets);

  /// Nothing for a node that names a plugin, too.
  static std::optional<Schema> find(const Node& node, std::span<const Opset> opsets);

  bool is_deprecated() const;

  /// What is wrong with the node's ports and attributes; empty if nothing is.
  std::string find_fault(const Node& node) const;

  /// Ports with the same variable have the same type. Empty if the operator has no such port.
  std::string_view type_variable(Side side, size_t slot) const;

  bool allows(Side side, size_t slot, DType dtype) const;

  /// An empty value of the attribute's kind, such as 0.0F; `std::monostate` for a kind that is not
  /// a number, a string or a list of those. Nothing if the operator has no such attribute.
  std::optional<AttributeValue> attribute_kind(const std::string& name) const;

  /// The value that the attribute has when it is left out, if the schema gives one.
  std::optional<AttributeValue> attribute_default(const std::string& name) const;

  /// The function by which ONNX defines the operator, for that node with inputs of those types;
  /// nothing if there is none. It is the nearest to `opsets`, and may still not be valid there.
  std::optional<Function> definition(const Node& node, std::span<const ValueType> input_types,
                                     std::span<const Opset> opsets) const;

  bool operator==(const Schema&) const = default;

 private:
  friend struct SchemaAccess;

  explicit Schema(const void* schema) : schema_(schema) {}

  const void* schema_;
};

/// The IR version that came with that version of the default opset.
int64_t format_version_for(int64_t opset);

/// TensorRT takes such a node for a plugin even if ONNX has an operator of that name.
bool names_a_plugin(const Node& node);

/// What a Constant node with that attribute gives: a scalar for one value, a vector for a list.
std::optional<Constant> constant_of(const Attribute& attribute);

/// The value of a Constant node; nothing for another node, a sparse value or a reference.
std::optional<Constant> constant_of(const Node& node);

/// The tensor that a value always has: that of a Constant node, or of an initializer that the
/// caller cannot override. It may be absent.
std::optional<Tensor> fixed_tensor(const Value& value, const Model& model);

/// Before IR version 4 each initializer had to be listed as an input, without being one. Raises the
/// version and takes them off the list, so that initializers can be added and removed.
void separate_initializers_from_inputs(Model& model);

/// Whether the node draws random numbers by itself. Dropout does only in training mode.
bool is_random_generator(const Node& node);

/// Whether the operator is QuantizeLinear, DequantizeLinear or a variant of them, in any domain.
bool is_quantization(const Operator& op);

}  // namespace graftwork
