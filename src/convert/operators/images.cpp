#include <cmath>

#include "convert/indexing.h"
#include "convert/rules.h"
#include "convert/sliding_window.h"

namespace graftwork::convert {
namespace {

int64_t patch_setting(const Call& call, const std::string& name, int64_t axis) {
  const Integers all = call.integers(name, Integers(call[0].rank(), 1));
  if (std::ssize(all) != call[0].rank() || all.front() != 1 || all.back() != 1 || all[axis] < 1) {
    throw unsupported("has " + name + " that are not one for each axis, with 1 at both ends");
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
  if (is_padded && call[0].rank() == 5) {
    require_aligned_in_3d(stride.integer(), size);
  }
  const Expr count = (length + stride - (is_padded ? x.scalar(1) : reach)) / stride;
  const Expr places = unsqueeze(iota(count), {1}) * stride + iota(x.scalar(size)) * x.scalar(rate);
  if (!is_padded) {
    return gather(x, places, axis);
  }
  const Expr padding = maximum((count - 1) * stride + reach - length, 0);
  return gather(pad_axis(x, axis, padding / 2, padding - padding / 2), places, axis);
}

Rule extract_patches(int64_t rank) {
  return [=](const Call& call) {
    Expr x = with_shape(call[0], Shape(rank, -1));
    Integers order = {0};
    for (int64_t axis = rank - 2; axis > 0; --axis) {
      x = cut_along(call, x, axis);
      order.insert(order.begin() + 1, 2 * axis - 1);
    }
    for (int64_t axis = 1; axis < rank - 1; ++axis) {
      order.push_back(2 * axis);
    }
    order.push_back(x.rank() - 1);
    return merge_axes(transpose(x, order), rank - 1, x.rank());
  };
}

/// A window of each image, with zeros where it reaches past an edge.
Results extract_glimpses(const Call& call) {
  if (call.text("noise", "uniform") != "zero") {
    throw unsupported("fills with random noise; give it noise='zero'");
  }
  const Expr size = as_int64(call[1]);
  const Expr whole = cast(sizes_of(with_shape(call[0], Shape(4, -1)), 1, 3), DType::Float32);
  const bool is_normalized = call.flag("normalized", true);
  Expr corners = is_normalized ? call[2] * whole : call[2];
  if (call.flag("centered", true)) {
    corners = is_normalized ? corners / 2 + whole / 2 - cast(size, DType::Float32) / 2
                            : corners + whole / 2;
  }
  const auto cut_rows = [&](const Expr& x, int64_t axis) {
    const Expr rows = as_int64(slice(corners, 1, axis, axis + 1)) + iota(take(size, axis));
    const Expr inside = where((rows >= 0) & (rows < size_of(x, 1)), rows, size_of(x, 1));
    return transpose(
        op("GatherND", {pad_axis(x, 1, 0, 1), unsqueeze(inside, {2})}, {{"batch_dims", 1}}),
        {0, 2, 1, 3});
  };
  return cut_rows(cut_rows(call[0], 0), 1);
}

Results select_by_overlaps(const Call& call) {
  const Expr scores = unsqueeze(call[1], {0});
  const auto [places, counts] =
      select_greedily(scores, scores > call[4], as_int64(call[2]), [&](const Expr& chosen) {
        return gather(swap_last_axes(call[0]), as_vector(chosen)) > call[3];
      });
  return gather(take(places, 0), iota(counts));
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
  return with_shape(pad_axis(selected, 0, 0, missing), {call[2].element(0).value_or(-1)});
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
  const Expr all_boxes = pad_axis(merge_axes(boxes, 1, 3), 1, 0, 1);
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
              {"ExtractGlimpseV2", extract_glimpses},
              {"ExtractImagePatches", extract_patches(4)},
              {"ExtractVolumePatches", extract_patches(5)},
              {"NonMaxSuppression", select_boxes},
              {"NonMaxSuppressionV2", select_boxes},
              {"NonMaxSuppressionV3", select_boxes},
              {"NonMaxSuppressionV4", select_and_count_boxes},
              {"NonMaxSuppressionV5", select_boxes_with_scores},
              {"NonMaxSuppressionWithOverlaps", select_by_overlaps},
          }};
}

}  // namespace graftwork::convert
