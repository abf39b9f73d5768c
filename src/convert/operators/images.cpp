#include <cmath>

#include "convert/indexing.h"
#include "convert/rules.h"

namespace graftwork::convert {
namespace {

int64_t patch_setting(const Call& call, const std::string& name, int64_t axis) {
  const Integers all = call.integers(name);
  if (all.size() != 4 || all.front() != 1 || all.back() != 1 || all[axis] < 1) {
    throw unsupported("has " + name + " that are not of the form [1, height, width, 1]");
  }
  return all[axis];
}

/// Replaces an axis with two: that of the patches, and that of the pixels in each.
Expr cut_along(const Call& call, const Expr& x, int64_t axis) {
  const int64_t size = patch_setting(call, "ksizes", axis);
  const int64_t rate = patch_setting(call, "rates", axis);
  const Expr stride = x.scalar(patch_setting(call, "strides", axis));
  const Expr reach = x.scalar((size - 1) * rate + 1);
  const Expr length = size_of(x, axis);
  const bool is_padded = call.text("padding") == "SAME";
  const Expr count = (length + stride - (is_padded ? x.scalar(1) : reach)) / stride;
  const Expr places = unsqueeze(iota(count), {1}) * stride + iota(x.scalar(size)) * x.scalar(rate);
  if (!is_padded) {
    return gather(x, places, axis);
  }
  const Expr padding = maximum((count - 1) * stride + reach - length, 0);
  const Expr before = padding / 2;
  const Expr amounts = concat({x.ints(Integers(axis)), before, x.ints(Integers(x.rank() - 1)),
                               padding - before, x.ints(Integers(x.rank() - 1 - axis))});
  Shape shape = partial_shape(x);
  shape[axis] = -1;
  return gather(with_shape(op("Pad", {x, amounts}), shape), places, axis);
}

Results extract_patches(const Call& call) {
  const Expr columns = cut_along(call, with_shape(call[0], Shape(4, -1)), 2);
  return merge_axes(transpose(cut_along(call, columns, 1), {0, 1, 3, 2, 4, 5}), 3, 6);
}

/// Later versions of the operator have more inputs, and the same ones first.
Expr select_boxes(const Call& call) {
  const Expr boxes = cast(call[0], DType::Float32);
  const auto threshold = [&](size_t slot, double usual) {
    return as_vector(slot < call.inputs.size() ? cast(call[slot], DType::Float32)
                                               : boxes.like(usual));
  };
  const Expr selected =
      op("NonMaxSuppression",
         {unsqueeze(boxes, {0}), unsqueeze(cast(call[1], DType::Float32), {0, 1}),
          as_vector(as_int64(call[2])), threshold(3, call.number("iou_threshold", 0.5F)),
          threshold(4, -largest_value(DType::Float32))});
  return take(with_shape(selected, {-1, 3}), 2, 1);
}

Expr padded_if_asked(const Call& call, const Expr& selected) {
  if (!call.flag("pad_to_max_output_size")) {
    return selected;
  }
  const Expr missing = as_int64(call[2]) - size_of(selected, 0);
  return with_shape(op("Pad", {selected, concat({selected.ints({0}), missing})}),
                    {call[2].element(0).value_or(-1)});
}

Results select_and_count_boxes(const Call& call) {
  const Expr selected = select_boxes(call);
  return Exprs{padded_if_asked(call, selected), op("Size", {selected})};
}

Results select_boxes_with_scores(const Call& call) {
  if (!call[5].constant() || call[5].number() != 0) {
    throw unsupported("suppresses softly: its soft_nms_sigma is not a constant 0");
  }
  const Expr selected = select_boxes(call);
  return Exprs{padded_if_asked(call, selected), padded_if_asked(call, gather(call[1], selected)),
               op("Size", {selected})};
}

/// Bools of [batch, classes, boxes]. `boxes` has one set for all classes, or one for each.
Expr kept_in_each_class(const Call& call, const Expr& boxes, const Expr& scores) {
  const bool is_shared = boxes.size(1) == 1;
  const Expr own = is_shared ? boxes : expand(boxes, concat({shape_of(scores), boxes.ints({4})}));
  const Expr rivals = is_shared ? scores : unsqueeze(merge_axes(scores, 0, 2), {1});
  const Expr selected = with_shape(
      op("NonMaxSuppression", {merge_axes(own, 0, 2), rivals, as_vector(as_int64(call[2])),
                               as_vector(call[4]), as_vector(call[5])}),
      {-1, 3});
  const Expr marks = op("ScatterND", {expand(scores.like(0), shape_of(rivals)), selected,
                                      expand(scores.like(1), size_of(selected, 0))});
  return reshape(marks, shape_of(scores)) > 0;
}

Results select_boxes_of_all_classes(const Call& call) {
  const Expr boxes = move_axis(with_shape(call[0], {-1, -1, -1, 4}), 2, 1);
  const Expr scores = swap_last_axes(with_shape(call[1], {-1, -1, -1}));
  const Expr asked = as_vector(as_int64(call[3]));
  const Expr total =
      call.flag("pad_per_class") ? minimum(asked, as_int64(call[2]) * size_of(scores, 1)) : asked;
  const Expr none = expand(scores.like(-HUGE_VAL), concat({size_of(scores, 0), total}));
  const Expr kept = where(kept_in_each_class(call, boxes, scores), scores, -HUGE_VAL);
  const Exprs best = ops("TopK", 2, {concat({merge_axes(kept, 1, 3), none}, 1), total});
  const Expr is_valid = with_shape(best[0], {-1, total.element(0).value_or(-1)}) > -HUGE_VAL;
  const Expr places = where(is_valid, best[1], 0);
  // One more, so that there is always a first.
  const Expr all_boxes = op("Pad", {merge_axes(boxes, 1, 3), boxes.ints({0, 0, 0, 0, 1, 0})});
  const Expr corners =
      op("GatherND",
         {all_boxes, unsqueeze(op("Mod", {places, maximum(size_of(all_boxes, 1) - 1, 1)}), {2})},
         {{"batch_dims", 1}});
  return Exprs{where(unsqueeze(is_valid, {2}),
                     call.flag("clip_boxes", true) ? clip(corners, 0, 1) : corners, 0),
               where(is_valid, best[0], 0), places / maximum(size_of(scores, 2), 1),
               reduce("ReduceSum", as_int64(is_valid), {1})};
}

}  // namespace

Family images() {
  return {"Patches and boxes",
          {
              {"CombinedNonMaxSuppression", select_boxes_of_all_classes},
              {"ExtractImagePatches", extract_patches},
              {"NonMaxSuppression", select_boxes},
              {"NonMaxSuppressionV2", select_boxes},
              {"NonMaxSuppressionV3", select_boxes},
              {"NonMaxSuppressionV4", select_and_count_boxes},
              {"NonMaxSuppressionV5", select_boxes_with_scores},
          }};
}

}  // namespace graftwork::convert
