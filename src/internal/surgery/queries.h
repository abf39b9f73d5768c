#pragma once

#include <optional>
#include <string_view>

#include "internal/rewrite/rule.h"

// For rules whose layer has more spellings than patterns could list. These only read, and take an
// expression that is left out too.
namespace graftwork::rules {

using rewrite::Expr;

/// The node that makes `x`, if it is that standard operator and no plugin.
const Node* made_by(const Expr& x, std::string_view type);

/// An input of the node that makes `x`.
Expr operand(const Expr& x, size_t slot);

/// The two inputs of that operator in both orders; nothing if it does not make `x`.
std::vector<std::pair<Expr, Expr>> either_order(const Expr& x, std::string_view type);

bool has_one_use(const Expr& x);

/// The result of the one node that reads `x`, if that is in its graph.
Expr only_successor(const Expr& x);

/// The value of a constant with one element that adds no axis to `x`.
std::optional<double> scalar_beside(const Expr& constant, const Expr& x);

/// The value that all its elements have, if that is known.
std::optional<double> uniform_value(const Expr& x);

/// A list that the node which makes `x` has as an input or, in older opsets, as an attribute. It is
/// empty if it is left out, and nothing if it is computed.
std::optional<rewrite::Integers> constant_list(const Expr& x, size_t slot, std::string_view name);

/// `factor * x`.
struct Scaled {
  Expr x;
  double factor = 1;
};

/// Looks through each Mul and Div by a scalar.
Scaled without_scale(const Expr& y);

/// The first result of the rule's root.
Expr result_of(const rewrite::RuleMatch& match);

}  // namespace graftwork::rules
