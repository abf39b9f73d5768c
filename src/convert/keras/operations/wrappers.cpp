// Keras 2's calls that are one TensorFlow operator, with its inputs as arguments.

#include <absl/strings/str_split.h>

#include <algorithm>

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

Outputs reinterpreted(const Operation& call) {
  const Expr x = call.tensor();
  const DType dtype = call.dtype("dtype type", x.dtype());
  if (!call.is_from_tensorflow() && bits_of(dtype) != bits_of(x.dtype())) {
    throw unsupported("it changes the width of the elements");
  }
  return cast(tensorflow("Bitcast", {x}, {tf::type_attribute("type", tf::from_dtype(dtype))}),
              dtype);
}

/// Its masks are bit sets, as those of the operator.
Outputs sliced_with_strides(const Operation& call) {
  Exprs inputs = inputs_of(call, "#begin,#end");
  inputs.push_back(call.has("strides") ? call.sizes("strides")
                                       : inputs[0].ints(Integers(inputs[1].fixed_size(0), 1)));
  Attributes masks;
  for (const char* const name :
       {"begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask"}) {
    masks.push_back({name, call.integer(name, 0)});
  }
  return tensorflow("StridedSlice", inputs, masks);
}

Outputs stitched(const Operation& call) {
  Exprs inputs = call.items(0, "indices");
  std::ranges::copy(call.items(1, "data"), std::back_inserter(inputs));
  return tensorflow("DynamicStitch", inputs);
}

/// The settings that TensorFlow's convolutions and pools share, and the lists in `others`.
Attributes window_attributes(const Operation& call, std::initializer_list<const char*> others) {
  Attributes attributes = {{"padding", call.text("padding")},
                           {"data_format", call.text("data_format", "NHWC")}};
  for (const char* const name : others) {
    const Integers sizes = call.integers(name, {1});
    attributes.push_back(
        {name, sizes.size() <= 2 ? Integers{1, sizes.at(0), sizes.back(), 1} : sizes});
  }
  return attributes;
}

Outputs pooled_with_places(const Operation& call) {
  Attributes attributes = window_attributes(call, {"ksize", "strides"});
  attributes.push_back({"include_batch_in_index", call.flag("include_batch_in_index") ? 1 : 0});
  const Exprs both = convert::apply_rule_for("MaxPoolWithArgmax", {call.tensor()}, attributes, 2);
  return Exprs{both[0], cast(both[1], call.dtype("output_dtype Targmax", DType::Int64))};
}

Outputs convolved_in_any_rank(const Operation& call) {
  Attributes attributes = {{"padding", call.text("padding")},
                           {"data_format", call.text("data_format", "CHANNELS_LAST")},
                           {"batch_dims", call.integer("batch_dims", 1)},
                           {"groups", call.integer("groups", 1)}};
  for (const char* const name : {"strides", "dilations", "explicit_paddings"}) {
    attributes.push_back({name, call.integers(name)});
  }
  return tensorflow("Conv", inputs_of(call, "filter"), attributes);
}

Outputs globally_normalized(const Operation& call) {
  return tensorflow(
      "BatchNormWithGlobalNormalization", inputs_of(call, "mean m,variance v,beta,gamma"),
      {{"variance_epsilon", static_cast<float>(call.real("variance_epsilon"))},
       {"scale_after_normalization", call.flag("scale_after_normalization") ? 1 : 0}});
}

Outputs next_float(const Operation& call) {
  const Exprs both = call.promoted({"x1", "x2"});
  return tensorflow("NextAfter", {as_floats(both[0]), as_floats(both[1])});
}

/// `build` is applied to each tensor of a list.
Rule for_each_item(std::string_view classes, Expr (*build)(const Operation&, const Expr&)) {
  return operation(classes, [=](const Operation& call) {
    Exprs results;
    for (const Masked& each : call.argument(0, {}).tensors) {
      results.push_back(build(call, each.data()));
    }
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
      operation("tf.conv", convolved_in_any_rank),
      operation("tf.dynamic_stitch", stitched),
      operation("tf.extract_volume_patches",
                [](const Operation& call) {
                  return tensorflow("ExtractVolumePatches", {call.tensor()},
                                    window_attributes(call, {"ksizes", "strides"}));
                }),
      operation("tf.compat.v1.nn.batch_norm_with_global_normalization "
                "tf.nn.batch_norm_with_global_normalization",
                globally_normalized),
      operation("tf.nn.depthwise_conv2d_backprop_input",
                [](const Operation& call) {
                  return tensorflow(
                      "DepthwiseConv2dNativeBackpropInput",
                      {call.tensor(), call.floats(1, "filter"), call.floats(2, "out_backprop")},
                      window_attributes(call, {"strides", "dilations"}));
                }),
      operation("tf.compat.v1.nn.max_pool_with_argmax tf.nn.max_pool_with_argmax",
                pooled_with_places),
      operation("tf.strided_slice", sliced_with_strides),
      for_each_item("tf.compat.v1.tuple tf.identity_n tf.tuple",
                    [](const Operation& /*call*/, const Expr& x) { return x; }),
      for_each_item("tf.shape_n",
                    [](const Operation& call, const Expr& x) {
                      return cast(shape_of(x), call.dtype("out_type", DType::Int32));
                    }),
      operation("ops.Nextafter tf.math.nextafter", next_float),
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
      wrapper("tf.math.betainc", "Betainc", "b,x"),
      wrapper("tf.math.digamma", "Digamma"),
      wrapper("tf.math.igammac", "Igammac", "x"),
      wrapper("tf.math.invert_permutation", "InvertPermutation"),
      wrapper("tf.math.polygamma", "Polygamma", "x"),
      wrapper("tf.math.segment_max", "SegmentMax", "#segment_ids"),
      wrapper("tf.math.segment_mean", "SegmentMean", "#segment_ids"),
      wrapper("tf.math.segment_min", "SegmentMin", "#segment_ids"),
      wrapper("tf.math.segment_prod", "SegmentProd", "#segment_ids"),
      wrapper("tf.math.segment_sum", "SegmentSum", "#segment_ids"),
      wrapper("tf.math.xlog1py", "Xlog1py", "y"),
      wrapper("tf.math.zeta", "Zeta", "q"),
      wrapper("tf.nn.l2_loss", "L2Loss"),
      wrapper("tf.space_to_batch tf.space_to_batch_nd", "SpaceToBatchND", "#block_shape,#paddings"),
      wrapper("tf.tensor_scatter_nd_add", "TensorScatterAdd", "#indices,updates"),
      wrapper("tf.tensor_scatter_nd_max", "TensorScatterMax", "#indices,updates"),
      wrapper("tf.tensor_scatter_nd_min", "TensorScatterMin", "#indices,updates"),
      wrapper("tf.tensor_scatter_nd_sub", "TensorScatterSub", "#indices,updates"),
      wrapper("tf.truncatediv", "TruncateDiv", "y"),
      wrapper("tf.truncatemod", "TruncateMod", "y"),
      operation("tf.nn.local_response_normalization", local_response_norm),
      operation("tf.reverse_sequence", reversed_sequences),
  };
}

}  // namespace graftwork::keras
