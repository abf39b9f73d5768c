#include <algorithm>
#include <map>

#include "graftwork/tensor/measure.h"
#include "internal/surgery/fusions.h"
#include "internal/surgery/queries.h"
#include "internal/tensor/view.h"

namespace graftwork::rules {
namespace {

using namespace rewrite;

constexpr int kLongestWayToAngles = 12;

/// The halves of `x` along its last axis, rotated by the same angles.
struct Rotation {
  Expr x;
  Expr cos;
  Expr sin;
};

bool is_last_axis_of(const Expr& x, int64_t axis) { return axis == -1 || axis == x.rank() - 1; }

bool joins_two_halves(const Expr& y) {
  const Node* const concat = made_by(y, "Concat");
  return concat != nullptr && concat->inputs().size() == 2 &&
         is_last_axis_of(y, concat->attribute_or<int64_t>("axis", 1));
}

/// The tensor whose first or second half along the last axis is `half`.
Expr whole_of(const Expr& half, int64_t index) {
  const Expr x = operand(half, 0);
  const Node* const split = made_by(half, "Split");
  if ((split == nullptr && made_by(half, "Slice") == nullptr) ||
      2 * half.fixed_size(-1) != x.fixed_size(-1)) {
    return {};
  }
  if (split != nullptr) {
    return split->outputs().size() == 2 && split->output(index) == half.value() ? x : Expr();
  }
  const auto axes = constant_list(half, 3, "axes");
  const auto steps = constant_list(half, 4, "steps");
  const bool is_that_half =
      axes && axes->size() == 1 && is_last_axis_of(x, axes->front()) &&
      (steps == Integers() || steps == Integers{1}) &&
      constant_list(half, 1, "starts") == Integers{index * half.fixed_size(-1)};
  return is_that_half ? x : Expr();
}

/// What multiplies that half of `x` in `product`.
Expr factor_of_half(const Expr& product, const Expr& x, int64_t index) {
  for (const auto& [half, factor] : either_order(product, "Mul")) {
    if (whole_of(half, index).value() == x.value()) {
      return factor;
    }
  }
  return {};
}

/// concat(first * cos - second * sin, second * cos + first * sin)
std::optional<Rotation> find_rotated_halves(const Expr& y) {
  const Expr difference = operand(y, 0);
  if (!joins_two_halves(y) || made_by(difference, "Sub") == nullptr) {
    return std::nullopt;
  }
  for (const auto& [first, cos] : either_order(operand(difference, 0), "Mul")) {
    const Expr x = whole_of(first, 0);
    const Expr sin = x.is_given() ? factor_of_half(operand(difference, 1), x, 1) : Expr();
    for (const auto& [one, other] : either_order(operand(y, 1), "Add")) {
      if (sin.is_given() && factor_of_half(one, x, 1).value() == cos.value() &&
          factor_of_half(other, x, 0).value() == sin.value()) {
        return Rotation{x, cos, sin};
      }
    }
  }
  return std::nullopt;
}

/// x * cos + concat(-second, first) * sin
std::optional<Rotation> find_rotated_whole(const Expr& y) {
  for (const auto& [straight, crossed] : either_order(y, "Add")) {
    for (const auto& [swapped, sin] : either_order(crossed, "Mul")) {
      const Expr negated = operand(swapped, 0);
      if (made_by(negated, "Neg") == nullptr || !joins_two_halves(swapped)) {
        continue;
      }
      for (const auto& [x, cos] : either_order(straight, "Mul")) {
        if (whole_of(operand(negated, 0), 1).value() == x.value() &&
            whole_of(operand(swapped, 1), 0).value() == x.value()) {
          return Rotation{x, cos, sin};
        }
      }
    }
  }
  return std::nullopt;
}

/// Whether the node that makes `y` treats all places along the last axis alike, and keeps them.
bool keeps_last_axis(const Expr& y) {
  const auto is = [&](const char* type) { return made_by(y, type) != nullptr; };
  const Expr x = operand(y, 0);
  if (is("Gather")) {
    return !is_last_axis_of(x, y.value()->producer()->attribute_or<int64_t>("axis", 0));
  }
  if (is("Slice")) {
    const auto axes = constant_list(y, 3, "axes");
    return axes && axes->size() == 1 && !is_last_axis_of(x, axes->front());
  }
  return is("Cos") || is("Sin") || is("Cast") ||
         ((is("Unsqueeze") || is("Squeeze") || is("Reshape") || is("Expand")) && x.rank() != 0 &&
          x.fixed_size(-1) == y.fixed_size(-1));
}

class RotaryFusion {
 public:
  explicit RotaryFusion(FusionFilter is_wanted) : is_wanted_(std::move(is_wanted)) {}

  RuleResult operator()(RuleMatch& match) {
    const Expr y = result_of(match);
    const bool is_whole = match.root().is("Add");
    const std::optional<Rotation> found = is_whole ? find_rotated_whole(y) : find_rotated_halves(y);
    if (!found || found->x.rank() != 4 || y.rank() != 4) {
      return {};
    }
    const Expr x = found->x;
    const auto fits = [&](const Expr& table, int64_t heads_axis) {
      return is_table_for(x, table, heads_axis) &&
             table.fixed_size(-1) * (is_whole ? 1 : 2) == x.fixed_size(-1) &&
             (!is_whole || has_equal_halves(table));
    };
    for (const int64_t heads_axis : {1, 2}) {
      if (fits(found->cos, heads_axis) && fits(found->sin, heads_axis) &&
          is_wanted_(match, "RotaryEmbedding", x.dtype())) {
        return rotate(*found, heads_axis);
      }
    }
    return {};
  }

 private:
  /// It is the same for all heads, and does not enlarge `x`.
  static bool is_table_for(const Expr& x, const Expr& table, int64_t heads_axis) {
    return table.rank() != 0 && std::ranges::all_of(axes_between(-table.rank(), 0), [&](auto axis) {
             return table.size(axis) == 1 || (axis + 4 != heads_axis && x.size(axis) != 1);
           });
  }

  bool has_equal_halves(Expr table) {
    for (int step = 0; step < kLongestWayToAngles; ++step) {
      table = without_scale(table).x;
      if (const std::optional<Tensor> tensor = table.constant()) {
        return has_equal_halves(*tensor);
      }
      if (joins_two_halves(table)) {
        return operand(table, 0).value() == operand(table, 1).value();
      }
      if (!keeps_last_axis(table)) {
        return false;
      }
      table = operand(table, 0);
    }
    return false;
  }

  bool has_equal_halves(const Tensor& table) {
    const auto [verdict, is_new] = verdicts_.try_emplace({table.source(), table.shape()});
    if (is_new && !table.shape().empty()) {
      StridedView half = StridedView::of(table.shape());
      half.shape.back() /= 2;
      const Tensor first = view_tensor(table, half);
      half.first = half.shape.back();
      verdict->second = compare_tensors(first, view_tensor(table, half)).differing == 0;
    }
    return verdict->second;
  }

  static Expr rotate(const Rotation& rotation, int64_t heads_axis) {
    const Expr x = rotation.x;
    const int64_t pairs = x.fixed_size(-1) / 2;
    // The operator takes its tables as [batch, length, pairs], and broadcasts nothing.
    const Expr shape = concat({size_of(x, 0), size_of(x, 3 - heads_axis), x.ints({pairs})});
    const auto as_cache = [&](const Expr& table) {
      const Expr half = table.fixed_size(-1) == pairs ? table : slice(table, -1, 0, pairs);
      const int64_t own_axis = heads_axis - (4 - table.rank());
      return expand(own_axis >= 0 ? squeeze(half, {own_axis}) : half, shape);
    };
    const Expr cos = as_cache(rotation.cos);
    const Expr sin = as_cache(rotation.sin);
    if (heads_axis == 1) {
      return op("RotaryEmbedding", {x, cos, sin});
    }
    const int64_t heads = x.fixed_size(2);
    const Expr rows = reshape(x, {0, 0, heads * 2 * pairs}, Zero::KeepsSize);
    return reshape(op("RotaryEmbedding", {rows, cos, sin}, {{"num_heads", heads}}),
                   {0, 0, heads, 2 * pairs}, Zero::KeepsSize);
  }

  FusionFilter is_wanted_;
  std::map<std::pair<SourcePtr, Shape>, bool> verdicts_;
};

}  // namespace

Rule fuse_rotary_embedding(const FusionFilter& is_wanted) {
  return {.name = "fuse-rotary-embedding",
          .pattern = OneOf{"Add", "Concat"},
          .rewrite = RotaryFusion(is_wanted)};
}

}  // namespace graftwork::rules
