#include <algorithm>

#include "internal/surgery/rules.h"
#include "surgery/rules/permutations.h"

namespace graftwork::rules {
namespace {

using namespace rewrite;

RuleResult as_reshape(RuleMatch& match) {
  const Integers permutation = permutation_of(&match.root());
  const Expr x = match.input(0);
  if (!x.has_rank() || x.rank() != std::ssize(permutation)) {
    return {};
  }
  Integers sizes;
  Integers long_axes;
  for (const int64_t axis : permutation) {
    const std::optional<int64_t> size = x.size(axis);
    // A 0 copies the size of an axis that stays where it is. No other can be left open.
    if (size ? *size == 0 : axis != std::ssize(sizes)) {
      return {};
    }
    sizes.push_back(size.value_or(0));
    if (size != 1) {
      long_axes.push_back(axis);
    }
  }
  return std::ranges::is_sorted(long_axes) ? op("Reshape", {x, x.ints(sizes)}) : RuleResult();
}

}  // namespace

Rule merge_transposes() {
  return {.name = "merge-transposes",
          .pattern = parse_pattern(R"(<opset_import: ["": 13]>
            Transposes <first, second> (x) => (y) {
              t = Transpose <perm: ints = @first> (x)
              y = Transpose <perm: ints = @second> (t)
            })"),
          .allows_shared_values = true,
          .rewrite = [](RuleMatch& match) -> RuleResult {
            const auto first = match.captured<Integers>("first");
            const auto second = match.captured<Integers>("second");
            if (first.empty() || first.size() != second.size()) {
              return {};
            }
            return match.root_with({match["x"]}, {{"perm", permute(first, second)}});
          }};
}

Rule remove_identity_transpose() {
  return {.name = "remove-identity-transpose",
          .pattern = OneOf{"Transpose"},
          .rewrite = [](RuleMatch& match) -> RuleResult {
            const Integers permutation = permutation_of(&match.root());
            if (permutation.empty() || !std::ranges::is_sorted(permutation)) {
              return {};
            }
            const Expr x = match.input(0);
            return is_graph_output(*match.root().output(0)) ? op("Identity", {x}) : x;
          }};
}

Rule transpose_to_reshape() {
  return {.name = "transpose-to-reshape", .pattern = OneOf{"Transpose"}, .rewrite = as_reshape};
}

Rule settled_transpose_to_reshape() {
  Rule rule = transpose_to_reshape();
  rule.rewrite = [](RuleMatch& match) {
    return puts_channels_last(permutation_of(&match.root())) ? RuleResult() : as_reshape(match);
  };
  return rule;
}

Rule hoist_shape() {
  return {.name = "hoist-shape",
          .pattern = parse_pattern(R"(<opset_import: ["": 13]>
            ShapeOfTranspose <perm> (x) => (y) {
              t = Transpose <perm: ints = @perm> (x)
              y = Shape(t)
            })"),
          .allows_shared_values = true,
          .rewrite = [](RuleMatch& match) -> RuleResult {
            const auto permutation = match.captured<Integers>("perm");
            if (!puts_channels_last(permutation)) {
              return {};
            }
            const Expr sizes = op("Shape", {match["x"]});
            return op("Gather", {sizes, sizes.ints(permutation)});
          }};
}

}  // namespace graftwork::rules
