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
  settings.ignore({"rate", "noise_shape", "stddev", "data_format", "l1", "l2", "drop_path_rate"});
  return [](Call& call) -> Values { return {call.input().data()}; };
}

LayerBuilder ternary_dense(Settings& settings) {
  const int64_t units = settings.positive("units");
  const bool has_bias = settings.flag("use_bias", true);
  const Activation activation = read_activation(settings);
  const Setting threshold = settings.raw("threshold");
  return [=](Call& call) -> Values {
    const Expr x = call.float_input();
    const Expr kernel = call.parameter("kernel", call.weight(0, {x.size(-1).value_or(-1), units}));
    const Expr mean = reduce("ReduceMean", op("Abs", {kernel}), {0, 1});
    const Expr is_kept =
        op("Abs", {kernel}) >
        (threshold.is_null() ? mean * 0.5 : x.like(to_real("threshold", threshold)));
    const Expr signs = op("Sign", {kernel}) * to_float(is_kept);
    const Expr y = matmul(x, threshold.is_null() ? signs * mean : signs);
    return {activation(has_bias ? y + call.parameter("bias", call.weight(1, {units})) : y)};
  };
}

LayerBuilder reversible_embedding(Settings& settings) {
  settings.ignore({"reverse_dtype"});
  const bool is_tied = settings.flag("tie_weights", true);
  const double cap = settings.real("logit_soft_cap", 0);
  const LayerBuilder forward = embedding(settings);
  return [=](Call& call) -> Values {
    if (!call.flag(1, "reverse")) {
      return forward(call);
    }
    const Expr kernel = is_tied
                            ? swap_last_axes(call.parameter("embeddings", call.weight(0, {-1, -1})))
                            : call.parameter("reverse_embeddings", call.weight(1, {-1, -1}));
    const Expr logits = matmul(call.float_input(), kernel);
    return {cap != 0 ? op("Tanh", {logits / cap}) * cap : logits};
  };
}

/// It changes its layer's kernel only in training.
LayerBuilder spectral_normalization(Settings& settings) {
  settings.ignore({"layer", "power_iterations"});
  return [](Call& call) -> Values {
    const Masked& input = call.input();
    const Values results = call.apply(call.layer().layers.at(0), input);
    return results.empty() ? results : Values{cast(results.front().data(), input.data().dtype())};
  };
}

/// ConvNeXt's.
LayerBuilder layer_scale(Settings& settings) {
  settings.ignore({"init_values"});
  const int64_t size = settings.positive("projection_dim");
  return [=](Call& call) -> Values {
    return {call.float_input() * call.parameter("gamma", call.weight(0, {size}))};
  };
}

/// InceptionResNetV2's.
LayerBuilder scaled_sum(Settings& settings) {
  const double scale = to_real("scale", settings.raw("scale"));
  return [=](Call& call) -> Values {
    if (call.inputs().size() != 2) {
      throw unsupported("it takes two tensors");
    }
    return {call.inputs()[0].data() + call.inputs()[1].data() * scale};
  };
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
      {{"ReversibleEmbedding"}, reversible_embedding, Masks::Own},
      {{"TernaryDense"}, ternary_dense, Masks::Pass},
      {{"SpectralNormalization"}, spectral_normalization, Masks::Refuse},
      {{"LayerScale"}, layer_scale},
      {{"CustomScaleLayer"}, scaled_sum},
      {{"StochasticDepth"}, identity},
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
