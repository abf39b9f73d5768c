#include "convert/keras/window.h"

namespace graftwork::keras {
namespace {

constexpr int64_t kMostAdaptiveCells = 4096;

std::string operator_of(const Settings& settings) {
  return settings.layer().class_name.find("Max") != std::string::npos ? "MaxPool" : "AveragePool";
}

LayerBuilder pooling(Settings& settings) {
  const Shape size = settings.sizes("pool_size");
  const Window window = {{size, settings.sizes("strides", size), Shape(size.size(), 1)},
                         settings.choice("padding", {"valid", "same"}),
                         settings.is_channels_first()};
  const std::string type = operator_of(settings);
  return [=](Call& call) -> Values {
    require_float(call.input().data());
    const auto pool = [&](const Expr& x) { return op(type, {x}, window.attributes_for(x)); };
    return {with_channels_first(call.float_input(window.tensor_rank()), window.is_channels_first,
                                pool)};
  };
}

Expr masked_average(const Masked& input, bool is_channels_first, bool keeps_axis) {
  require_rank(input.mask(), 2);
  const Shape steps = {is_channels_first ? 2 : 1};
  const Expr mask = unsqueeze(input.mask(), {is_channels_first ? 1 : 2});
  return reduce("ReduceSum", where(mask, input.data(), 0), steps, keeps_axis) /
         reduce("ReduceSum", to_float(mask), steps, keeps_axis);
}

LayerBuilder global_pooling(Settings& settings) {
  const size_t rank = settings.spatial_rank() + 2;
  const bool is_channels_first = settings.is_channels_first();
  const bool keeps_axes = settings.flag("keepdims");
  const std::string type = "Global" + operator_of(settings);
  const bool uses_mask = settings.layer().class_name == "GlobalAveragePooling1D";
  return [=](Call& call) -> Values {
    require_float(call.input().data());
    const Expr x = call.float_input(rank);
    if (uses_mask && call.input().has_mask()) {
      return {masked_average(call.input(), is_channels_first, keeps_axes)};
    }
    const auto pool = [&](const Expr& input) { return op(type, {input}); };
    if (keeps_axes) {
      return {with_channels_first(x, is_channels_first, pool)};
    }
    return {squeeze(pool(is_channels_first ? x : move_axis(x, -1, 1)), axes_between(2, rank))};
  };
}

LayerBuilder adaptive_pooling(Settings& settings) {
  const Shape sizes = settings.sizes("output_size");
  const bool is_channels_first = settings.is_channels_first();
  const bool takes_maximum = operator_of(settings) == "MaxPool";
  return [=](Call& call) -> Values {
    return {pool_adaptively(call.float_input(sizes.size() + 2), sizes, is_channels_first,
                            takes_maximum)};
  };
}

}  // namespace

Expr pool_adaptively(Expr x, const Shape& sizes, bool is_channels_first, bool takes_maximum) {
  for (int64_t axis = is_channels_first ? 2 : 1; const int64_t count : sizes) {
    const int64_t length = x.fixed_size(axis);
    Exprs cells;
    for (int64_t cell = 0; cell < count && count <= kMostAdaptiveCells; ++cell) {
      const Expr part =
          slice(x, axis, cell * length / count, ((cell + 1) * length + count - 1) / count);
      cells.push_back(reduce(takes_maximum ? "ReduceMax" : "ReduceMean", part, {axis}, true));
    }
    if (cells.empty()) {
      throw unsupported("its output_size is not from 1 to 4096");
    }
    x = concat(cells, axis++);
  }
  return x;
}

Rules pooling_rules() {
  return {
      {{"AveragePooling1D", "AveragePooling2D", "AveragePooling3D", "MaxPooling1D", "MaxPooling2D",
        "MaxPooling3D"},
       pooling},
      {{"GlobalAveragePooling2D", "GlobalAveragePooling3D", "GlobalMaxPooling1D",
        "GlobalMaxPooling2D", "GlobalMaxPooling3D"},
       global_pooling},
      {{"AdaptiveAveragePooling1D", "AdaptiveAveragePooling2D", "AdaptiveAveragePooling3D",
        "AdaptiveMaxPooling1D", "AdaptiveMaxPooling2D", "AdaptiveMaxPooling3D"},
       adaptive_pooling},
      {{"GlobalAveragePooling1D"}, global_pooling, Masks::Own},
  };
}

}  // namespace graftwork::keras
