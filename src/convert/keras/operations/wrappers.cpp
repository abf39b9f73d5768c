// Keras 2's calls that are one TensorFlow operator, with its inputs as arguments.

#include <absl/strings/str_split.h>

#include "convert/keras/operations/operation.h"
#include "convert/rules.h"

namespace graftwork::keras {
namespace {

/// `inputs` has the names of the arguments after the first, between commas. One that starts with #
/// holds indices or sizes. The others take the type of the data.
Exprs inputs_of(const Operation& call, std::string_view inputs) {
  Exprs values = {call.tensor()};
  for (const std::string_view name : absl::StrSplit(inputs, ',', absl::SkipEmpty())) {
    const bool is_index = name.starts_with('#');
    values.push_back(call.optional(values.size(), name.substr(is_index ? 1 : 0),
                                   is_index ? DType::Int64 : values.front().dtype()));
    if (!values.back().is_given()) {
      throw unsupported("it lacks the argument " + std::string(name));
    }
  }
  return values;
}

Rule wrapper(std::string_view classes, const char* type, const char* inputs = "") {
  return operation(classes, [=](const Operation& call) {
    return cast(tensorflow(type, inputs_of(call, inputs)), call.tensor().dtype());
  });
}

Outputs reversed_sequences(const Operation& call) {
  return tensorflow("ReverseSequence", inputs_of(call, "#seq_lengths"),
                    {{"seq_dim", call.integer("seq_axis seq_dim")},
                     {"batch_dim", call.integer("batch_axis batch_dim", 0)}});
}

Outputs local_response_norm(const Operation& call) {
  const auto number = [&](const char* name, double usual) {
    return Attribute(name, static_cast<float>(call.real(name, usual)));
  };
  return tensorflow("LRN", {call.floats()},
                    {{"depth_radius", call.integer("depth_radius", 5)},
                     number("bias", 1),
                     number("alpha", 1),
                     number("beta", 0.5)});
}

Outputs cropped_and_resized(const Operation& call) {
  return tensorflow(
      "CropAndResize",
      {call.tensor(), call.floats(1, "boxes"), call.sizes("box_indices box_ind"),
       call.sizes("crop_size")},
      {{"method", call.text("method", "bilinear")},
       {"extrapolation_value", static_cast<float>(call.real("extrapolation_value", 0))}});
}

Outputs suppressed(const Operation& call) {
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

Outputs reinterpreted(const Operation& call) {
  const Expr x = call.tensor();
  const DType dtype = call.dtype("dtype type", x.dtype());
  if (!call.is_from_tensorflow() && bits_of(dtype) != bits_of(x.dtype())) {
    throw unsupported("it changes the width of the elements");
  }
  return cast(tensorflow("Bitcast", {x}, {tf::type_attribute("type", tf::from_dtype(dtype))}),
              dtype);
}

Rule suppression(std::string_view classes, const char* type, size_t count) {
  return operation(classes, [=](const Operation& call) {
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

Rule unique_elements(std::string_view classes, size_t count) {
  return operation(classes, [=](const Operation& call) {
    Exprs results = convert::apply_rule_for("UniqueWithCounts", {call.tensor()}, {}, 3);
    results.resize(count);
    for (Expr& indices : std::span(results).subspan(1)) {
      indices = cast(indices, call.dtype("out_idx", DType::Int32));
    }
    return results;
  });
}

}  // namespace

Rules wrapper_operations() {
  return {
      operation("ops.View tf.bitcast", reinterpreted),
      operation("tf.dynamic_partition",
                [](const Operation& call) {
                  return convert::apply_rule_for(
                      "DynamicPartition", inputs_of(call, "#partitions"),
                      {{"num_partitions", call.integer("num_partitions")}});
                }),
      operation("tf.histogram_fixed_width",
                [](const Operation& call) {
                  Exprs inputs = inputs_of(call, "value_range");
                  inputs.push_back(inputs.front().scalar(call.integer("nbins", 100)));
                  return cast(tensorflow("HistogramFixedWidth", inputs),
                              call.dtype("dtype", DType::Int32));
                }),
      operation("tf.linalg.set_diag",
                [](const Operation& call) {
                  if (call.integer("k", 0) != 0) {
                    throw bad_setting("k", call.setting("k"));
                  }
                  call.setting("align");
                  return tensorflow("MatrixSetDiag", inputs_of(call, "diagonal"));
                }),
      operation("tf.math.accumulate_n",
                [](const Operation& call) { return tensorflow("AddN", call.items()); }),
      operation("tf.rank",
                [](const Operation& call) {
                  return cast(tensorflow("Rank", {call.tensor()}), DType::Int32);
                }),
      suppression("tf.image.non_max_suppression", "NonMaxSuppressionV3", 1),
      suppression("tf.image.non_max_suppression_with_scores", "NonMaxSuppressionV5", 2),
      unique_elements("tf.unique", 2),
      unique_elements("tf.unique_with_counts", 3),
      wrapper("tf.broadcast_dynamic_shape", "BroadcastArgs", "shape_y"),
      wrapper("tf.batch_to_space tf.compat.v1.batch_to_space_nd", "BatchToSpaceND",
              "#block_shape,#crops"),
      wrapper("tf.image.adjust_contrast", "AdjustContrastv2", "contrast_factor"),
      wrapper("tf.image.adjust_hue", "AdjustHue", "delta"),
      wrapper("tf.image.adjust_saturation", "AdjustSaturation", "saturation_factor"),
      wrapper("tf.linalg.tensor_diag", "Diag"),
      wrapper("tf.linalg.tensor_diag_part", "DiagPart"),
      wrapper("tf.math.digamma", "Digamma"),
      wrapper("tf.math.igammac", "Igammac", "x"),
      wrapper("tf.math.invert_permutation", "InvertPermutation"),
      wrapper("tf.math.segment_max", "SegmentMax", "#segment_ids"),
      wrapper("tf.math.segment_mean", "SegmentMean", "#segment_ids"),
      wrapper("tf.math.segment_min", "SegmentMin", "#segment_ids"),
      wrapper("tf.math.segment_prod", "SegmentProd", "#segment_ids"),
      wrapper("tf.math.segment_sum", "SegmentSum", "#segment_ids"),
      wrapper("tf.math.xlog1py", "Xlog1py", "y"),
      wrapper("tf.nn.l2_loss", "L2Loss"),
      wrapper("tf.space_to_batch tf.space_to_batch_nd", "SpaceToBatchND", "#block_shape,#paddings"),
      wrapper("tf.tensor_scatter_nd_add", "TensorScatterAdd", "#indices,updates"),
      wrapper("tf.tensor_scatter_nd_max", "TensorScatterMax", "#indices,updates"),
      wrapper("tf.tensor_scatter_nd_min", "TensorScatterMin", "#indices,updates"),
      wrapper("tf.tensor_scatter_nd_sub", "TensorScatterSub", "#indices,updates"),
      wrapper("tf.truncatediv", "TruncateDiv", "y"),
      wrapper("tf.truncatemod", "TruncateMod", "y"),
      operation("tf.image.combined_non_max_suppression", suppressed),
      operation("tf.image.crop_and_resize", cropped_and_resized),
      operation("tf.nn.local_response_normalization", local_response_norm),
      operation("tf.reverse_sequence", reversed_sequences),
  };
}

}  // namespace graftwork::keras
