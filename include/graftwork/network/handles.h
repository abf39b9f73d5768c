#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <source_location>
#include <string>
#include <vector>

#include "graftwork/graph/node.h"

// What a `Network` hands out. Copies are cheap. Any use of one throws once its network is gone, or
// the thing that it stands for has been removed.
namespace graftwork {

class Layer;
class Network;
struct Operand;

namespace network {
struct State;
}

/// Where in the user's code a call is. Errors and the nodes' metadata give it.
struct Location {
  // NOLINTNEXTLINE(*-explicit-*): a default argument converts to it.
  Location(std::source_location where) : file(where.file_name()), line(where.line()) {}
  Location(const char* file, uint32_t line) : file(file), line(line) {}

  const char* file;
  uint32_t line;
};

/// A tensor of a network. One made with `{}` is an optional input left out.
class Variable {
 public:
  Variable() = default;

  bool is_given() const { return value_ != nullptr; }
  Network network(Location where = std::source_location::current()) const;
  std::string name() const;

  /// As inferred. A dimension has a size, the name of an input's dimension, or neither.
  ValueType type() const;
  DType dtype() const;

  /// The size of an axis, which counts from the back if negative. Throws unless it is fixed.
  int64_t size(int64_t axis, Location where = std::source_location::current()) const;

  bool is_input() const;
  bool is_output() const;

  /// Nothing for an input, a parameter or a constant.
  std::optional<Layer> producer() const;

  /// Each once, in no fixed order. O(uses).
  std::vector<Layer> users() const;

  /// A constant of this variable's network. It gets this variable's type too if that is a float
  /// and it holds numbers, or if both are integers and its values fit.
  Variable constant_like(const Tensor& tensor,
                         Location where = std::source_location::current()) const;

  /// Whether they are one tensor. `layers::equal` compares elements.
  bool operator==(const Variable& other) const { return value_ == other.value_; }
  size_t hash() const { return std::hash<const Value*>()(value_); }

  // A number takes the type of the other operand, and a tensor is its `constant_like`.
  friend Variable operator+(const Operand& left, const Operand& right);
  friend Variable operator-(const Operand& left, const Operand& right);
  friend Variable operator*(const Operand& left, const Operand& right);
  friend Variable operator/(const Operand& left, const Operand& right);
  friend Variable operator-(const Operand& operand);
  friend Variable operator<(const Operand& left, const Operand& right);
  friend Variable operator>(const Operand& left, const Operand& right);
  friend Variable operator<=(const Operand& left, const Operand& right);
  friend Variable operator>=(const Operand& left, const Operand& right);

  // Of bools.
  friend Variable operator&(const Operand& left, const Operand& right);
  friend Variable operator|(const Operand& left, const Operand& right);
  friend Variable operator!(const Operand& operand);

 private:
  friend struct network::State;

  Variable(std::weak_ptr<network::State> state, Value* value)
      : state_(std::move(state)), value_(value) {}
  std::shared_ptr<network::State> lock() const;

  std::weak_ptr<network::State> state_;
  Value* value_ = nullptr;
};

/// An operator cannot have a default argument, so converting its operands notes the caller's line.
struct Operand {
  Operand(Variable variable, Location where = std::source_location::current())
      : variable(std::move(variable)), where(where) {}
  Operand(double number, Location where = std::source_location::current())
      : number(number), where(where) {}
  Operand(Tensor tensor, Location where = std::source_location::current())
      : tensor(std::move(tensor)), where(where) {}

  Variable variable;
  std::optional<double> number;
  std::optional<Tensor> tensor;
  Location where;
};

/// What TensorRT looks a plugin up by, and the fields that it creates it with.
struct PluginSpec {
  std::string name;
  std::string version = "1";
  std::string name_space;
  std::vector<Attribute> fields;
};

/// A node of a network.
class Layer {
 public:
  std::string name() const;
  Operator op() const;

  /// "model/layers/0"; in a loaded model, what its exporter's names tell.
  std::string module() const;

  std::vector<Variable> inputs() const;
  std::vector<Variable> outputs() const;
  Variable output(size_t index = 0) const;
  std::optional<AttributeValue> attribute(const std::string& name) const;

  /// Nothing unless the layer is a plugin.
  std::optional<PluginSpec> plugin() const;

  bool operator==(const Layer& other) const { return node_ == other.node_; }
  size_t hash() const { return std::hash<const Node*>()(node_); }

 private:
  friend struct network::State;

  Layer(std::weak_ptr<network::State> state, Node* node) : state_(std::move(state)), node_(node) {}
  std::shared_ptr<network::State> lock() const;

  std::weak_ptr<network::State> state_;
  Node* node_;
};

}  // namespace graftwork
