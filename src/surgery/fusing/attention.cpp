#include <algorithm>
#include <cmath>
#include <limits>

#include "internal/analysis/shapes.h"
#include "internal/formats/onnx/symbols.h"
#include "internal/surgery/fusions.h"
#include "surgery/fusing/attention_parts.h"
#include "surgery/fusing/hidden_keys.h"
#include "surgery/rules/permutations.h"

namespace graftwork::rules {
namespace {

using namespace rewrite;

Integers heads_after_length() { return {0, 2, 1, 3}; }

/// Builds the Attention node for parts that have been found.
class AttentionWriter {
 public:
  AttentionWriter(const AttentionParts& parts, const Expr& result)
      : parts_(&parts), result_(result), has_heads_(result.rank() == 4) {}

  /// Unlike MatMul and Add, the operator broadcasts neither its batch nor its queries.
  bool is_expressible() const {
    const auto& [queries, keys, values, scale, masks, zeroes_hidden_rows] = *parts_;
    const bool shares_batch = are_declared_equal(queries.dimension(0), keys.dimension(0)) &&
                              are_declared_equal(queries.dimension(0), values.dimension(0));
    const int64_t shared = head_count(keys);
    const double total = scale * queries.factor * keys.factor;
    // ONNX Runtime 1.24 holds a mask's heads against those of the keys.
    const bool has_masks_for_groups =
        shared != head_count(queries) && std::ranges::any_of(masks, [](const MaskTerm& each) {
          return each.shaped().rank() >= 3 && each.shaped().size(-3) != 1;
        });
    // libonnx would infer a result of width 0.
    const bool has_width = has_heads_ || values.dimension(2).is_fixed();
    return result_.rank() <= 4 && has_width && !has_masks_for_groups && shares_batch &&
           shared > 0 && shared == head_count(values) && head_count(queries) > 0 &&
           head_count(queries) % shared == 0 && values.factor == 1 &&
           std::isnormal(static_cast<float>(total)) && total > 0 &&
           std::ranges::all_of(masks, [&](const MaskTerm& each) { return fits(each.shaped()); });
  }

  RuleResult write() const {
    const std::array<const Heads*, 3> all = {&parts_->queries, &parts_->keys, &parts_->values};
    const Expr bias = summed_masks();
    const Expr merged = merged_result();
    const bool zeroes_rows = parts_->zeroes_hidden_rows && bias.is_given();
    const bool takes_rows =
        merged.is_given() && (!zeroes_rows || bias.size(1) == 1) &&
        std::ranges::all_of(all, [&](const Heads* each) { return rows_of(*each).is_given(); });

    Exprs inputs;
    double scale = parts_->scale * parts_->queries.factor * parts_->keys.factor;
    for (const Heads* const heads : all) {
      Scaled input = {takes_rows ? rows_of(*heads) : transpose(heads->stored, heads->permutation)};
      if (const Scaled plain = without_scale(input.x); heads != all[2] && plain.factor > 0) {
        input = plain;
      }
      inputs.push_back(input.x);
      scale *= input.factor;
    }
    const bool is_flat = takes_rows || !has_heads_;
    if (bias.is_given()) {
      inputs.push_back(as_mask(bias, inputs[0], inputs[1], is_flat ? 1 : 2));
    }
    Attributes attributes = {{"scale", static_cast<float>(scale)}};
    if (is_flat) {
      attributes.push_back({"q_num_heads", head_count(parts_->queries)});
      attributes.push_back({"kv_num_heads", head_count(parts_->keys)});
    }
    Expr y = op("Attention", inputs, attributes);
    if (zeroes_rows) {
      const Expr best = reduce("ReduceMax", is_flat ? squeeze(bias, {1}) : bias, {-1}, true);
      y = where(equal(best, -std::numeric_limits<double>::infinity()), 0, y);
    }
    return {{y}, takes_rows ? merged.value()->producer() : nullptr};
  }

 private:
  int64_t head_count(const Heads& heads) const {
    return has_heads_ ? heads.dimension(1).size.value_or(0) : 1;
  }

  /// Whether it leaves the shape of the scores as it is.
  bool fits(const Expr& mask) const {
    const int64_t rank = result_.rank();
    return mask.rank() <= rank &&
           std::ranges::all_of(axes_between(-mask.rank(), 0), [&](auto axis) {
             const Dimension score = axis == -1 ? parts_->keys.dimension(rank - 2)
                                                : parts_->queries.dimension(rank + axis);
             return mask.size(axis) == 1 || score.size != 1;
           });
  }

  /// [batch, length, heads * size], if the heads were split off such a tensor.
  Expr rows_of(const Heads& heads) const {
    const Expr split = heads.stored;
    const Expr rows = operand(split, 0);
    const bool is_split = heads.permutation == heads_after_length() &&
                          made_by(split, "Reshape") != nullptr && rows.has_rank() &&
                          rows.rank() == 3 && split.size(3) &&
                          rows.size(2) == head_count(heads) * split.fixed_size(3) &&
                          are_declared_equal(rows.dimension(0), split.dimension(0));
    return is_split ? rows : Expr();
  }

  /// The same form of the result, if that is all that is made of it.
  Expr merged_result() const {
    const Expr moved = only_successor(result_);
    const Expr rows = only_successor(moved);
    if (permutation_of(made_by(moved, "Transpose")) != heads_after_length() ||
        made_by(rows, "Reshape") == nullptr || !rows.has_rank() || rows.rank() != 3 ||
        !are_declared_equal(rows.dimension(0), parts_->queries.dimension(0))) {
      return {};
    }
    const std::optional<int64_t> size = parts_->values.dimension(3).size;
    const bool has_whole_heads =
        (size && rows.size(2) == *size * head_count(parts_->queries)) ||
        are_declared_equal(rows.dimension(1), parts_->queries.dimension(2));
    return has_whole_heads ? rows : Expr();
  }

  /// With four axes. Empty if there is no mask.
  Expr summed_masks() const {
    Expr sum;
    for (const auto& [bias, condition, fills_if, fill] : parts_->masks) {
      const Expr term = bias.is_given() ? bias
                                        : where(condition, result_.like(fills_if ? fill : 0),
                                                result_.like(fills_if ? 0 : fill));
      sum = sum.is_given() ? sum + term : term;
    }
    if (!sum.is_given()) {
      return {};
    }
    return !has_heads_ && sum.rank() == 3 ? unsqueeze(sum, {1})
                                          : unsqueeze(sum, axes_between(0, 4 - sum.rank()));
  }

  static Expr as_mask(Expr bias, const Expr& queries, const Expr& keys, int64_t length_axis) {
    // Newer runtimes give zeros for a row of the lowest float, where a Softmax gives the mean.
    if (bias.dtype() == DType::Float32) {
      const float lowest = std::numeric_limits<float>::lowest();
      bias = where(equal(bias, lowest), std::nextafter(lowest, 0.0F), bias);
    }
    if (are_declared_equal(bias.dimension(2), queries.dimension(length_axis)) &&
        are_declared_equal(bias.dimension(3), keys.dimension(length_axis))) {
      return bias;
    }
    return expand(bias, concat({size_of(queries, length_axis), size_of(keys, length_axis)}));
  }

  const AttentionParts* parts_;
  Expr result_;
  bool has_heads_;
};

/// Whether the model's inputs decide the batch and both lengths.
bool has_named_sizes(const AttentionParts& parts) {
  const size_t length = parts.queries.permutation.size() - 2;
  const std::array sizes = {parts.queries.dimension(0), parts.queries.dimension(length),
                            parts.keys.dimension(length)};
  return std::ranges::all_of(
      sizes, [](const Dimension& size) { return size.is_fixed() || !name_of(size).empty(); });
}

}  // namespace

Rule fuse_attention(const FusionFilter& is_wanted, bool may_select_nothing) {
  return {.name = "fuse-attention",
          .pattern = OneOf{"MatMul"},
          .rewrite = [=](RuleMatch& match) -> RuleResult {
            const Expr y = result_of(match);
            const std::optional<AttentionParts> parts = find_attention(y);
            if (!parts || may_hide_nan_in_keys(*parts) ||
                (may_select_nothing && !has_named_sizes(*parts))) {
              return {};
            }
            const AttentionWriter writer(*parts, y);
            return writer.is_expressible() && is_wanted(match, "Attention", y.dtype())
                       ? writer.write()
                       : RuleResult();
          }};
}

}  // namespace graftwork::rules
