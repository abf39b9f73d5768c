// Dense layers, embeddings, masks, and the layers that do nothing outside training.

#include <algorithm>

#include "convert/keras/activations.h"

namespace graftwork::keras {
namespace {

LayerBuilder dense(Settings& settings) {
  const int64_t units = settings.positive("units");
  const bool has_bias = settings.flag("use_bias", true);
  const Activation activation = read_activation(settings);
  return [=](Call& call) -> Values {
    const Expr x = call.float_input();
    Expr y = matmul(x, call.parameter("kernel", call.weight(0, {x.size(-1).value_or(-1), units})));
    if (has_bias) {
      y = y + call.parameter("bias", call.weight(1, {units}));
    }
    return {activation(y)};
  };
}

/// Keras shapes the bias so that it broadcasts.
LayerBuilder einsum_dense(Settings& settings) {
  settings.ignore({"output_shape", "bias_axes"});
  const std::string equation = settings.raw("equation").text();
  const Activation activation = read_activation(settings);
  return [=](Call& call) -> Values {
    const std::vector<Tensor>& weights = call.layer().weights;
    Expr y = op("Einsum", {call.float_input(), call.parameter("kernel", weights.at(0))},
                {{"equation", equation}});
    if (weights.size() > 1) {
      y = y + call.parameter("bias", weights[1]);
    }
    return {activation(y)};
  };
}

LayerBuilder embedding(Settings& settings) {
  settings.ignore({"input_length"});
  settings.require_off("sparse");
  const Shape shape = {settings.positive("input_dim"), settings.positive("output_dim")};
  const bool masks_zero = settings.flag("mask_zero");
  if (settings.layer().config["dtype"].text() == "int32" && settings.version() == 2) {
    settings.ignore({"dtype"});  // Before Keras 2.1.3, this is the type of the indices.
  }
  return [=](Call& call) -> Values {
    const Expr given = call.input().data();
    const Expr indices = given.dtype() == DType::Int64 ? given : cast(given, DType::Int32);
    const Expr rows = op("Gather", {call.parameter("embeddings", call.weight(0, shape)), indices});
    return {Masked(rows, masks_zero ? cast(given, DType::Bool) : Expr())};
  };
}

LayerBuilder masking(Settings& settings) {
  const double masked_value = settings.real("mask_value", 0);
  return [=](Call& call) -> Values {
    const Expr x = call.input().data();
    require_float(x);
    const Expr differs = !equal(x, masked_value);
    const Expr mask = reduce_any(differs, {-1}, false);
    // Keras 2 multiplies, so that a masked infinity becomes NaN.
    const Expr kept = unsqueeze(mask, {-1});
    return {Masked(call.version() == 2 ? x * to_float(kept) : where(kept, x, 0), mask)};
  };
}

LayerBuilder identity(Settings& settings) {
  settings.ignore({"rate", "noise_shape", "stddev", "data_format", "l1", "l2"});
  return [](Call& call) -> Values { return {call.input().data()}; };
}

/// These change an image only in training.
LayerBuilder augmentation(Settings& settings) {
  settings.ignore({"mode", "factor", "height_factor", "width_factor", "fill_mode", "fill_value",
                   "interpolation", "value_range", "data_format", "bounding_box_format"});
  return [](Call& call) -> Values { return {call.float_input()}; };
}

LayerBuilder rescaling(Settings& settings) {
  const Tensor scale = to_tensor("scale", settings.raw("scale"));
  const Tensor offset = to_tensor("offset", settings.raw("offset"));
  const bool has_offset = !offset.shape().empty() || offset.leading_numbers(1).front() != 0;
  return [=](Call& call) -> Values {
    const Expr scaled = call.float_input() * call.builder().constant(scale);
    return {has_offset ? scaled + call.builder().constant(offset) : scaled};
  };
}

/// [batch * steps, ...] to [batch, steps, ...], with the sizes of `sequences`.
Expr split_steps(const Expr& merged, const Expr& sequences) {
  Exprs sizes = each_size_of(sequences, 0, 2);
  std::ranges::copy(each_size_of(merged, 1, merged.rank()), std::back_inserter(sizes));
  return reshape(merged, concat(sizes), Zero::KeepsSize);
}

LayerBuilder time_distributed(Settings& settings) {
  settings.ignore({"layer"});
  return [](Call& call) -> Values {
    const LayerSpec& inner = call.layer().layers.at(0);
    const Masked& input = call.input();
    const Rule* const rule = find_rule(inner.class_name);
    if (input.has_mask() &&
        (rule == nullptr || rule->masks == Masks::Own || rule->masks == Masks::Refuse)) {
      throw unsupported("a mask reaches it, and handing that to the layer inside is not supported");
    }
    Exprs merged = each_size_of(input.data(), 2, input.data().rank());
    merged.insert(merged.begin(), input.data().ints({-1}));

    Values results;
    for (const Masked& each :
         call.apply(inner, reshape(input.data(), concat(merged), Zero::KeepsSize))) {
      Expr mask = call.sequence_layers_drop_masks() ? Expr() : input.mask();
      if (call.version() == 2 && each.has_mask()) {
        mask = split_steps(each.mask(), input.data());
      }
      results.emplace_back(split_steps(each.data(), input.data()), mask);
    }
    return results;
  };
}

}  // namespace

Rules core_rules() {
  return {
      {{"Dense"}, dense, Masks::Pass},
      {{"EinsumDense"}, einsum_dense},
      {{"Embedding"}, embedding, Masks::Own},
      {{"RandomBrightness", "RandomContrast", "RandomFlip", "RandomRotation", "RandomTranslation",
        "RandomZoom"},
       augmentation},
      {{"Masking"}, masking, Masks::Own},
      {{"ActivityRegularization", "AlphaDropout", "Dropout", "GaussianDropout", "GaussianNoise",
        "SpatialDropout1D", "SpatialDropout2D", "SpatialDropout3D"},
       identity,
       Masks::Pass},
      {{"Identity"}, identity, Masks::PassInKeras3},
      {{"Rescaling"}, rescaling, Masks::PassInKeras3},
      {{"TimeDistributed"}, time_distributed, Masks::Own},
  };
}

}  // namespace graftwork::keras
