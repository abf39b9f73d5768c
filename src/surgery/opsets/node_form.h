#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "internal/rewrite/rule.h"

namespace graftwork::opsets {

/// The opsets that a model comes from and goes to.
struct Crossing {
  int64_t from = 0;
  int64_t to = 0;

  bool passes(int64_t opset) const {
    return std::min(from, to) < opset && opset <= std::max(from, to);
  }
};

/// A node on its way through the revisions of its operator. Whatever is built meanwhile is in the
/// final opset already.
struct NodeForm {
  NodeForm(const rewrite::RuleMatch& match, Crossing crossing);

  const Node* node;  ///< As it was.
  rewrite::Builder* builder;
  Crossing crossing;

  std::string type;
  rewrite::Exprs inputs;
  rewrite::Attributes attributes;
  bool has_one_output = false;

  /// If set, it is applied to the node's first result.
  std::function<rewrite::Expr(const rewrite::Expr&)> finish;

  /// If there are any, they take the node's place, and later revisions do not matter.
  rewrite::Exprs results;

  /// Whether it may now fail on an empty tensor.
  bool loses_empty_tensors = false;

  /// How a runtime departs from the standard in one of the two forms.
  std::string runtime_fault;

  /// Empty past the end.
  rewrite::Expr input(size_t slot) const;
  void set_input(size_t slot, const rewrite::Expr& value);

  /// Leaves the input out, and returns it.
  rewrite::Expr take_input(size_t slot);

  const Attribute* attribute(std::string_view name) const;
  void set(const std::string& name, AttributeValue value);
  void remove(std::string_view name);

  template <typename T>
  T get(std::string_view name, const T& usual) const {
    const Attribute* const found = attribute(name);
    return found != nullptr && found->get<T>() != nullptr ? *found->get<T>() : usual;
  }

  template <typename T>
  T take(std::string_view name, const T& usual) {
    T value = get(name, usual);
    remove(name);
    return value;
  }

  /// A list of integers, from an attribute to an input and back. One that is left out stays so.
  void move_to_input(std::string_view name, size_t slot);
  void move_to_attribute(size_t slot, const std::string& name);

  /// Throws unless the attribute is left out or has that value, and removes it.
  void require_and_remove(std::string_view name, int64_t value);

  /// Throws if another is used. `others` says what they are.
  void keep_first_output(std::string_view others);

  /// Adds the node as it now stands.
  rewrite::Exprs build();
};

}  // namespace graftwork::opsets
