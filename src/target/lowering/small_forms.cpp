#include <algorithm>

#include "internal/analysis/pooling.h"
#include "target/lowering/lowering.h"

namespace graftwork::lowering {

using namespace rewrite;

Rule drop_unused_outputs(const Support& support) {
  const auto rewrite = [&support](RuleMatch& match) -> RuleResult {
    const Node& node = match.root();
    const OperatorTable::Entry* const entry = support.entry_for(node);
    // In training mode, a batch norm's outputs say that it is.
    if (entry == nullptr || entry->most_outputs >= node.outputs().size() ||
        node.is("BatchNormalization")) {
      return {};
    }
    const auto further = node.outputs().subspan(entry->most_outputs);
    if (!std::ranges::all_of(further, is_unused) ||
        std::ranges::count(further, nullptr) == std::ssize(further)) {
      return {};
    }
    return match.builder().add(node.op, match.inputs(),
                               {node.attributes().begin(), node.attributes().end()},
                               entry->most_outputs);
  };
  return {.name = "drop-unused-outputs",
          .pattern = OneOf{"LayerNormalization", "MaxPool", "Attention"},
          .rewrite = rewrite};
}

/// ONNX's own definition takes the variance as a difference of two means, which cancels.
Rule split_norm_statistics() {
  const auto rewrite = [](RuleMatch& match) -> RuleResult {
    const Node& node = match.root();
    const auto stash = static_cast<DType>(node.attribute_or<int64_t>("stash_type", 1));
    const Expr x = match.input(0);
    if (node.output(1) == nullptr && node.output(2) == nullptr) {
      return {};
    }
    const Integers axes = axes_between(x.axis(node.attribute_or<int64_t>("axis", -1)), x.rank());
    const Expr wide = x.dtype() == DType::Float64 ? x : cast(x, DType::Float32);
    const Expr mean = reduce("ReduceMean", wide, axes, /*keeps_axes=*/true);
    const Expr centred = wide - mean;
    const Expr variance = reduce("ReduceMean", centred * centred, axes, /*keeps_axes=*/true);
    const Expr deviation = op("Sqrt", {variance + node.attribute_or("epsilon", 1e-5F)});
    return Exprs{
        op(node.op.type, match.inputs(), {node.attributes().begin(), node.attributes().end()}),
        cast(mean, stash), cast(op("Reciprocal", {deviation}), stash)};
  };
  return {
      .name = "split-norm-statistics", .pattern = OneOf{"LayerNormalization"}, .rewrite = rewrite};
}

Rule reduce_without_axes(const Inference& facts) {
  const auto rewrite = [&facts](RuleMatch& match) -> RuleResult {
    const Node& node = match.root();
    const Expr x = match.input(0);
    if (!changes_values_without_axes(node, facts)) {
      return {};
    }
    return node.is("ReduceSumSquare") ? x * x : op(node.is("ReduceLogSum") ? "Log" : "Abs", {x});
  };
  return {.name = "reduce-without-axes",
          .pattern = OneOf{"ReduceL1", "ReduceL2", "ReduceLogSum", "ReduceSumSquare"},
          .rewrite = rewrite};
}

/// More padding at the end gives the same windows at any size, if padding counts for nothing.
Rule pool_without_ceil_mode() {
  const auto rewrite = [](RuleMatch& match) -> RuleResult {
    const std::optional<Integers> pads = pads_without_ceil_mode(match.root());
    return pads ? match.root_with(match.inputs(), {{"ceil_mode", 0}, {"pads", *pads}})
                : RuleResult();
  };
  return {.name = "pool-without-ceil-mode",
          .pattern = OneOf{"AveragePool", "MaxPool"},
          .rewrite = rewrite};
}

Rule recur_on_first_axis() {
  const auto rewrite = [](RuleMatch& match) -> RuleResult {
    if (match.root().attribute_or<int64_t>("layout", 0) == 0) {
      return {};
    }
    Exprs inputs = match.inputs();
    for (const size_t slot : {0, 5, 6}) {  // The sequence, and the states that it starts from.
      if (match.input(slot).is_given()) {
        inputs[slot] = transpose(inputs[slot], {1, 0, 2});
      }
    }
    Exprs results = match.root_with(inputs, {{"layout", 0}});
    for (size_t slot = 0; slot < results.size(); ++slot) {
      if (results[slot].is_given()) {
        results[slot] =
            transpose(results[slot], slot == 0 ? Integers{2, 0, 1, 3} : Integers{1, 0, 2});
      }
    }
    return results;
  };
  return {
      .name = "recur-on-first-axis", .pattern = OneOf{"GRU", "LSTM", "RNN"}, .rewrite = rewrite};
}

Rule integer_relu_as_max() {
  return {.name = "integer-relu-as-max",
          .pattern = OneOf{"Relu"},
          .rewrite = [](RuleMatch& match) -> RuleResult {
            const Expr x = match.input(0);
            return is_integer(x.dtype()) ? RuleResult(maximum(x, 0)) : RuleResult();
          }};
}

Rule vector_matmul_as_matrix() {
  return {.name = "vector-matmul-as-matrix",
          .pattern = OneOf{"MatMul"},
          .rewrite = [](RuleMatch& match) -> RuleResult {
            const Expr vector = match.input(0);
            const Expr matrices = match.input(1);
            if (vector.rank() != 1 || matrices.rank() <= 2) {
              return {};
            }
            return squeeze(matmul(unsqueeze(vector, {0}), matrices), {matrices.rank() - 2});
          }};
}

}  // namespace graftwork::lowering
