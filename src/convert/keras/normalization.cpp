#include "convert/keras/rules.h"
#include "internal/tensor/view.h"

namespace graftwork::keras {
namespace {

constexpr int64_t kFirstOpsetWithLayerNormalization = 17;

// keras.backend.epsilon(), which no file records.
constexpr double kKerasEpsilon = 1e-7;

/// The gain and the offset, which are a layer's first weights if it has them.
struct Affine {
  explicit Affine(Settings& settings)
      : has_gain(settings.flag("scale", true)), has_offset(settings.flag("center", true)) {}

  size_t weight_count() const { return (has_gain ? 1 : 0) + (has_offset ? 1 : 0); }

  Expr gain(Call& call, const Shape& stored, const Shape& shape) const {
    const Tensor values = has_gain ? call.weight(0, stored) : filled(stored, 1);
    return call.parameter("gamma", reshape_tensor(values, shape));
  }

  Expr offset(Call& call, const Shape& stored, const Shape& shape) const {
    const Tensor values = has_offset ? call.weight(weight_count() - 1, stored) : filled(stored, 0);
    return call.parameter("beta", reshape_tensor(values, shape));
  }

  Expr apply(Call& call, const Expr& x, const Shape& stored, const Shape& shape) const {
    const Expr scaled = has_gain ? x * gain(call, stored, shape) : x;
    return has_offset ? scaled + offset(call, stored, shape) : scaled;
  }

  bool has_gain;
  bool has_offset;
};

/// The sizes along some sorted axes of a tensor, as a weight has them and as they broadcast.
struct AxisSizes {
  AxisSizes(const Expr& x, const Shape& axes) {
    const int64_t first = axes.empty() ? x.rank() : axes.front();
    broadcast.assign(x.rank() - first, 1);
    for (const int64_t axis : axes) {
      stored.push_back(x.fixed_size(axis));
      broadcast[axis - first] = stored.back();
    }
  }

  Shape stored;
  Shape broadcast;
};

LayerBuilder batch_normalization(Settings& settings) {
  settings.ignore({"momentum", "synchronized", "renorm_clipping", "renorm_momentum",
                   "virtual_batch_size", "fused"});
  settings.require_off("renorm");
  const Affine affine(settings);
  const auto epsilon = static_cast<float>(settings.real("epsilon", 1e-3));
  const Shape axes = settings.integers("axis", {-1});
  if (axes.size() != 1 || axes.front() == 0) {
    throw bad_setting("axis", settings.raw("axis"));
  }
  return [=](Call& call) -> Values {
    const Expr x = move_axis(call.float_input(), axes.front(), 1);
    const Tensor mean = call.weight(affine.weight_count(), {x.size(1).value_or(-1)});
    const Shape& shape = mean.shape();
    const Tensor variance = call.weight(affine.weight_count() + 1, shape);
    const Expr y =
        op("BatchNormalization",
           {x, affine.gain(call, shape, shape), affine.offset(call, shape, shape),
            call.parameter("moving_mean", mean), call.parameter("moving_variance", variance)},
           {{"epsilon", epsilon}});
    return {move_axis(y, 1, axes.front())};
  };
}

LayerBuilder layer_normalization(Settings& settings) {
  settings.require_off("rms_scaling");
  const Affine affine(settings);
  const double epsilon = settings.real("epsilon", 1e-3);
  const Shape given_axes = settings.integers("axis", {-1});
  return [=](Call& call) -> Values {
    const Expr x = call.float_input();
    const Shape axes = sorted_axes(x, given_axes);
    if (affine.weight_count() == 0) {
      return {standardize(x, axes, epsilon)};
    }
    const auto [stored, broadcast] = AxisSizes(x, axes);
    const bool are_last_axes = !axes.empty() && stored.size() == broadcast.size();
    if (!are_last_axes || call.builder().opset() < kFirstOpsetWithLayerNormalization) {
      return {affine.apply(call, standardize(x, axes, epsilon), stored, broadcast)};
    }
    // ONNX Runtime's variance loses its digits if the mean is large.
    const Expr centred = x - reduce("ReduceMean", x, axes, true);
    return {op("LayerNormalization",
               {centred, affine.gain(call, stored, stored), affine.offset(call, stored, stored)},
               {{"axis", -std::ssize(axes)}, {"epsilon", static_cast<float>(epsilon)}})};
  };
}

LayerBuilder group_normalization(Settings& settings) {
  const Affine affine(settings);
  const double epsilon = settings.real("epsilon", 1e-3);
  const int64_t given_groups = settings.integer("groups", 32);
  const int64_t axis = settings.integer("axis", -1);
  if (axis == 0 || axis < -1) {
    throw bad_setting("axis", settings.raw("axis"));
  }
  return [=](Call& call) -> Values {
    if (call.version() == 2 && call.input().has_mask()) {
      throw unsupported("a mask reaches it, and its use of masks is not supported");
    }
    const Expr x = move_axis(call.float_input(), axis, 1);
    const int64_t groups = given_groups == -1 ? x.fixed_size(1) : given_groups;
    if (groups < 1 || x.fixed_size(1) % groups != 0) {
      throw unsupported("its groups do not divide its channels");
    }
    const Expr grouped = standardize(reshape(x, {0, groups, -1}, Zero::KeepsSize), {2}, epsilon);
    const Expr y = reshape(grouped, concat(each_size_of(x, 0, x.rank())), Zero::KeepsSize);
    const auto [stored, broadcast] = AxisSizes(x, {1});
    return {move_axis(affine.apply(call, y, stored, broadcast), 1, axis)};
  };
}

LayerBuilder rms_normalization(Settings& settings) {
  const double epsilon = settings.real("epsilon", 1e-6);
  const Shape given_axes = settings.integers("axis", {-1});
  return [=](Call& call) -> Values {
    const Expr x = call.float_input();
    const Shape axes = sorted_axes(x, given_axes);
    const auto [stored, broadcast] = AxisSizes(x, axes);
    if (stored.size() != broadcast.size()) {
      throw unsupported("it is supported for the last axes only");
    }
    return {rms_normalize(x, axes, epsilon) * call.parameter("scale", call.weight(0, stored))};
  };
}

LayerBuilder unit_normalization(Settings& settings) {
  const Shape axes = to_integers("axis", settings.raw("axis"));
  const double floor = settings.version() == 2 ? 1e-12 : 1e-24;
  return [=](Call& call) -> Values {
    const Expr x = call.float_input();
    return {l2_normalize(x, sorted_axes(x, axes), floor)};
  };
}

/// The preprocessing layer, whose statistics are weights if it was adapted and settings if not.
LayerBuilder normalization(Settings& settings) {
  const Shape axes = settings.integers("axis", {});
  const bool inverts = settings.flag("invert");
  std::vector<Tensor> given;
  if (!settings.raw("mean").is_null()) {
    given = {to_tensor("mean", settings.raw("mean")),
             to_tensor("variance", settings.raw("variance"))};
  }
  return [=](Call& call) -> Values {
    const Expr x = call.float_input();
    const AxisSizes sizes(x, sorted_axes(x, axes));
    const auto statistic = [&](const std::string& name, size_t index) {
      Tensor values = given.empty() ? call.weight(index, sizes.stored) : given[index];
      if (values.element_count() != count_elements(sizes.stored)) {
        values = broadcast_tensor(values, sizes.stored);
      }
      return call.parameter(name, reshape_tensor(values, sizes.broadcast));
    };
    const Expr mean = statistic("mean", 0);
    const Expr deviation = maximum(op("Sqrt", {statistic("variance", 1)}), kKerasEpsilon);
    return {inverts ? x * deviation + mean : (x - mean) / deviation};
  };
}

}  // namespace

Rules normalization_rules() {
  return {
      {{"BatchNormalization"}, batch_normalization, Masks::Pass},
      {{"GroupNormalization"}, group_normalization, Masks::Pass},
      {{"LayerNormalization"}, layer_normalization, Masks::Pass},
      {{"Normalization"}, normalization, Masks::PassInKeras3},
      {{"RMSNormalization"}, rms_normalization},
      {{"UnitNormalization"}, unit_normalization, Masks::Pass},
  };
}

}  // namespace graftwork::keras
