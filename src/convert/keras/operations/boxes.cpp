// Keras 2's calls that choose among boxes, or cut them out of images.

#include <cmath>

#include "convert/indexing.h"
#include "convert/keras/operations/operation.h"
#include "convert/rules.h"

namespace graftwork::keras {
namespace {

Outputs cropped_and_resized(Called call) {
  return tensorflow(
      "CropAndResize",
      {call.tensor(), call.floats(1, "boxes"), call.sizes("box_indices box_ind"),
       call.sizes("crop_size")},
      {{"method", call.text("method", "bilinear")},
       {"extrapolation_value", static_cast<float>(call.real("extrapolation_value", 0))}});
}

Outputs suppressed(Called call) {
  const Expr boxes = call.floats();
  const Exprs results = convert::apply_rule_for(
      "CombinedNonMaxSuppression",
      {boxes, call.floats(1, "scores"), call.sizes("max_output_size_per_class"),
       call.sizes("max_total_size"), boxes.like(call.real("iou_threshold", 0.5)),
       boxes.like(call.real("score_threshold", -HUGE_VAL))},
      {{"pad_per_class", call.flag("pad_per_class") ? 1 : 0},
       {"clip_boxes", call.flag("clip_boxes", true) ? 1 : 0}},
      4);
  return Exprs{results[0], results[1], to_float(results[2]), cast(results[3], DType::Int32)};
}

Rule suppression(std::string_view classes, const char* type, size_t count) {
  return operation(classes, [=](Called call) {
    const Expr boxes = call.floats();
    Exprs inputs = {boxes, call.floats(1, "scores"), call.sizes("max_output_size"),
                    boxes.like(call.real("iou_threshold", 0.5)),
                    boxes.like(call.real("score_threshold", -HUGE_VAL))};
    if (count == 2) {
      inputs.push_back(boxes.like(call.real("soft_nms_sigma", 0)));
    }
    Exprs results = convert::apply_rule_for(type, inputs, {}, count);
    results.resize(count);
    results.front() = cast(results.front(), DType::Int32);
    return results;
  });
}

Outputs suppressed_by_overlaps(Called call) {
  const Expr overlaps = call.floats();
  return cast(tensorflow("NonMaxSuppressionWithOverlaps",
                         {overlaps, call.floats(1, "scores"), call.sizes("max_output_size"),
                          overlaps.like(call.real("overlap_threshold", 0.5)),
                          overlaps.like(call.real("score_threshold", -HUGE_VAL))}),
              DType::Int32);
}

/// Intersection over union, of boxes that are [..., low y, low x, high y, high x].
Expr overlap_of(const Expr& one, const Expr& other) {
  const auto low = [](const Expr& boxes) { return slice(boxes, -1, 0, 2); };
  const auto high = [](const Expr& boxes) { return slice(boxes, -1, 2, 4); };
  const auto area = [](const Expr& sides) { return reduce("ReduceProd", sides, {-1}); };
  const Expr shared =
      area(maximum(minimum(high(one), high(other)) - maximum(low(one), low(other)), 0));
  return shared / (area(high(one) - low(one)) + area(high(other) - low(other)) - shared + 1e-8);
}

/// Unlike the others, it takes a box without a positive coordinate for padding, and the order of
/// every box's corners from the first one.
Outputs suppressed_in_batches(Called call) {
  const int64_t batch_axes = call.floats().rank() - 2;
  const double threshold = call.real("iou_threshold", 0.5);
  if (threshold <= 0) {  // TensorFlow's result then depends on its tiles.
    throw bad_setting("iou_threshold", call.setting("iou_threshold"));
  }
  call.setting("tile_size");
  Expr scores = convert::merge_axes(call.floats(1, "scores"), 0, batch_axes);
  Expr boxes = where(unsqueeze(scores > call.real("score_threshold", -HUGE_VAL), {2}),
                     convert::merge_axes(call.floats(), 0, batch_axes), 0);
  if (!call.flag("canonicalized_coordinates")) {
    const Expr first = take(take(boxes, 0), 0);
    const Expr is_ordered = slice(first, 0, 0, 2) <= slice(first, 0, 2, 4);
    boxes =
        where(concat({is_ordered, is_ordered}), boxes, gather(boxes, boxes.ints({2, 3, 0, 1}), 2));
  }
  if (call.flag("sorted_input")) {
    scores = expand(scores.like(0), shape_of(scores));
  }
  const Expr most = call.sizes("max_output_size");
  const auto [places, counts] = convert::select_greedily(
      scores, reduce_any(boxes > 0, {2}, false), most, [&](const Expr& chosen) {
        const Expr best = op("GatherND", {boxes, unsqueeze(chosen, {2})}, {{"batch_dims", 1}});
        return overlap_of(best, boxes) >= threshold;
      });
  const Expr batch = sizes_of(call.floats(), 0, batch_axes);
  return Exprs{
      cast(call.flag("pad_to_max_output_size") ? reshape(places, concat({batch, as_vector(most)}))
                                               : gather(take(places, 0), iota(counts)),
           DType::Int32),
      cast(reshape(counts, batch), DType::Int32)};
}

Outputs glimpses(Called call) {
  return tensorflow("ExtractGlimpseV2",
                    {call.floats(), call.sizes("size"), call.floats(2, "offsets")},
                    {{"centered", call.flag("centered", true) ? 1 : 0},
                     {"normalized", call.flag("normalized", true) ? 1 : 0},
                     {"noise", call.text("noise", "uniform")}});
}

}  // namespace

Rules box_operations() {
  return {
      suppression("tf.image.non_max_suppression", "NonMaxSuppressionV3", 1),
      suppression("tf.image.non_max_suppression_with_scores", "NonMaxSuppressionV5", 2),
      operation("tf.image.combined_non_max_suppression", suppressed),
      operation("tf.image.crop_and_resize", cropped_and_resized),
      operation("tf.image.extract_glimpse", glimpses),
      operation("tf.image.non_max_suppression_overlaps", suppressed_by_overlaps),
      operation("tf.image.non_max_suppression_padded", suppressed_in_batches),
  };
}

}  // namespace graftwork::keras
