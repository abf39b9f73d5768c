#pragma once

#include <functional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "graftwork/rewrite/match.h"
#include "internal/rewrite/operators.h"

namespace graftwork::rewrite {

/// A place where a rule's pattern fits. The rule reads the model through it, and builds with its
/// expressions. What it builds goes just before the root, and is dropped unless it is returned.
class RuleMatch {
 public:
  using WeightUpdates = std::vector<std::pair<Value*, Tensor>>;

  /// `bindings` is null for a pattern of one node.
  RuleMatch(const Model& model, Builder& builder, const Node& root, const Match* bindings)
      : model_(&model), builder_(&builder), root_(&root), bindings_(bindings) {}

  const Model& model() const { return *model_; }
  Builder& builder() const { return *builder_; }
  const Fact& fact(const Value* value) const { return builder_->fact(value); }

  /// The node that makes the pattern's first output.
  const Node& root() const { return *root_; }
  Expr input(size_t slot) const { return builder_->expr(root_->input(slot)); }
  Exprs inputs() const { return builder_->exprs(root_->inputs()); }

  /// The value that has this name in the pattern's text.
  Expr operator[](const std::string& name) const {
    return builder_->expr(bindings_->values.at(name));
  }

  /// What `@name` has captured; `usual` if the node leaves that attribute out.
  template <typename T>
  T captured(std::string_view name, const T& usual = {}) const {
    const Attribute* const attribute = bindings_->attribute(name);
    const T* const value = attribute != nullptr ? attribute->get<T>() : nullptr;
    return value != nullptr ? *value : usual;
  }

  /// The root with its name and metadata, and other inputs. See `Builder::add_copy`.
  Exprs root_with(const Exprs& inputs, const Attributes& changes = {}) const {
    return builder_->add_copy(*root_, inputs, changes);
  }

  /// A constant input of the root with other values of the same type and shape, which stay lazy.
  /// It keeps its name if nothing else reads it. If something does, a new one gets the `suffix`.
  Expr update_weight(size_t slot, Tensor tensor, const std::string& suffix);

  const WeightUpdates& weight_updates() const { return weight_updates_; }

 private:
  const Model* model_;
  Builder* builder_;
  const Node* root_;
  const Match* bindings_;
  WeightUpdates weight_updates_;
};

/// An expression for each output of the root. With none, the rule does not apply.
struct RuleResult {
  RuleResult() = default;
  RuleResult(const Expr& value) : values{value} {}

  /// A rule that takes in a chain of nodes after the root gives the outputs of the `last` of them.
  RuleResult(Exprs values, Node* last = nullptr) : values(std::move(values)), last(last) {}

  Exprs values;
  Node* last = nullptr;
};

/// A pattern of one node that has one of these operators, with any inputs and attributes. They are
/// written as by `format_operator`.
using OneOf = std::vector<std::string_view>;

/// A pattern that each node fits.
struct AnyNode {};

struct Rule {
  /// What the user knows it by, such as "fuse-affine".
  std::string name;

  /// A `Pattern` is written as a plugin's is. Its root is a standard operator, and its constants
  /// must be exact.
  std::variant<OneOf, AnyNode, Pattern> pattern;

  /// Whether a `Pattern` also fits where other nodes read its inner values, which then stay.
  bool allows_shared_values = false;

  /// It must not edit the model. It may give up at any point: by returning nothing, or by throwing
  /// as the builder does when the opset lacks an operator or a size is not known.
  std::function<RuleResult(RuleMatch&)> rewrite;
};

/// The one function in `text`, which needs its `<opset_import: ...>`.
inline Pattern parse_pattern(const std::string& text) { return parse_patterns(text).front(); }

}  // namespace graftwork::rewrite
