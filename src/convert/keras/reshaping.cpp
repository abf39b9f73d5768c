// Layers that only move elements: reshapes, padding, cropping and upsampling.

#include <algorithm>

#include "convert/keras/images.h"
#include "convert/keras/window.h"

namespace graftwork::keras {
namespace {

/// The elements in one sample, if that is fixed.
std::optional<int64_t> sample_size(const Expr& x) {
  Shape sizes;
  for (const int64_t axis : axes_between(1, x.rank())) {
    sizes.push_back(x.size(axis).value_or(-1));
  }
  return std::ranges::count(sizes, -1) == 0 ? std::optional<int64_t>(count_elements(sizes))
                                            : std::nullopt;
}

LayerBuilder reshape_layer(Settings& settings) {
  const Shape target = to_integers("target_shape", settings.raw("target_shape"));
  Shape given = target;
  std::erase(given, -1);
  if (given.size() + 1 < target.size() ||
      std::ranges::any_of(given, [](int64_t size) { return size < 1; })) {
    throw bad_setting("target_shape", settings.raw("target_shape"));
  }
  const auto given_size = static_cast<int64_t>(count_elements(given));
  return [=](Call& call) -> Values {
    const Expr x = call.input().data();
    Shape shape = target;
    if (const std::optional<int64_t> size = sample_size(x)) {
      std::ranges::replace(shape, int64_t{-1}, *size / given_size);
      if (std::cmp_not_equal(count_elements(shape), *size)) {
        throw unsupported("its target_shape does not fit its input");
      }
    }
    shape.insert(shape.begin(), 0);
    return {reshape(x, shape, Zero::KeepsSize)};
  };
}

LayerBuilder flatten(Settings& settings) {
  const bool is_channels_first = settings.is_channels_first();
  return [=](Call& call) -> Values {
    const Expr x = call.input().data();
    const Expr ordered = is_channels_first && x.rank() > 2 ? move_axis(x, 1, -1) : x;
    return {reshape(ordered, {0, sample_size(x).value_or(-1)}, Zero::KeepsSize)};
  };
}

LayerBuilder permute(Settings& settings) {
  Shape order = to_integers("dims", settings.raw("dims"));
  order.insert(order.begin(), 0);
  return [=](Call& call) -> Values { return {transpose(call.input().data(), order)}; };
}

LayerBuilder repeat_vector(Settings& settings) {
  const int64_t count = settings.positive("n");
  return [=](Call& call) -> Values {
    const Expr x = call.input().data();
    require_rank(x, 2);
    require_float(x);
    return {op("Expand", {unsqueeze(x, {1}), x.ints({1, count, 1})})};
  };
}

/// How much is added or cut at the ends of each spatial axis.
struct Margins {
  Shape axes;
  Shape before;
  Shape after;
};

Margins read_margins(Settings& settings, const std::string& key) {
  const size_t rank = settings.spatial_rank();
  const size_t first_axis = settings.is_channels_first() ? 2 : 1;
  const Setting& setting = settings.raw(key);
  const auto* const list = setting.get<Setting::List>();
  const Setting::List pairs = list != nullptr && rank > 1 ? *list : Setting::List(rank, setting);
  Margins margins = {.axes = axes_between(first_axis, first_axis + rank)};
  for (const Setting& pair : pairs) {
    const Shape ends = to_integers(key, pair);
    if (pairs.size() != rank || ends.empty() || ends.size() > 2 || std::ranges::min(ends) < 0) {
      throw bad_setting(key, setting);
    }
    margins.before.push_back(ends.front());
    margins.after.push_back(ends.back());
  }
  if (pairs.empty()) {
    throw bad_setting(key, setting);
  }
  return margins;
}

LayerBuilder zero_padding(Settings& settings) {
  const Margins margins = read_margins(settings, "padding");
  const size_t rank = margins.axes.size() + 2;
  Shape pads(2 * rank);
  for (size_t index = 0; index < margins.axes.size(); ++index) {
    pads[margins.axes[index]] = margins.before[index];
    pads[rank + margins.axes[index]] = margins.after[index];
  }
  return [=](Call& call) -> Values {
    require_float(call.input().data());
    const Expr x = call.float_input(rank);
    return {op("Pad", {x, x.ints(pads)})};
  };
}

LayerBuilder cropping(Settings& settings) {
  const Margins margins = read_margins(settings, "cropping");
  return [=](Call& call) -> Values {
    const Expr x = call.input().data();
    require_rank(x, margins.axes.size() + 2);
    std::vector<AxisSlice> slices;
    for (size_t index = 0; index < margins.axes.size(); ++index) {
      const int64_t cut = margins.after[index];
      slices.push_back({margins.axes[index], x.ints({margins.before[index]}),
                        x.ints({cut == 0 ? INT64_MAX : -cut}), x.ints({1})});
    }
    return {slice(x, slices)};
  };
}

LayerBuilder upsampling(Settings& settings) {
  const Shape factors = settings.sizes("size");
  const bool is_channels_first = settings.is_channels_first();
  const std::string method = settings.raw("interpolation").text();
  if (!method.empty() && method != "nearest" && method != "bilinear" && factors.size() == 2) {
    return [=](Call& call) -> Values {
      const auto resize = [&](const Expr& x) {
        return resize_images(x, sizes_of(x, 1, 3) * x.ints(factors), {.method = method});
      };
      return {on_images(call.float_input(4), is_channels_first, resize)};
    };
  }
  Attributes attributes = {{"mode", std::string("linear")}};
  if (settings.choice("interpolation", {"nearest", "bilinear"}) == "nearest") {
    attributes = {{"mode", std::string("nearest")},
                  {"coordinate_transformation_mode", std::string("asymmetric")},
                  {"nearest_mode", std::string("floor")}};
  }
  std::vector<double> scales = {1, 1};
  scales.insert(scales.end(), factors.begin(), factors.end());
  return [=](Call& call) -> Values {
    require_float(call.input().data());
    const Expr scale_vector =
        call.builder().constant(Tensor::from_numbers(DType::Float32, {std::ssize(scales)}, scales));
    const auto resize = [&](const Expr& x) {
      return op("Resize", {x, {}, scale_vector}, attributes);
    };
    return {with_channels_first(call.float_input(scales.size()), is_channels_first, resize)};
  };
}

}  // namespace

Rules reshaping_rules() {
  return {
      {{"Reshape"}, reshape_layer},
      {{"Flatten"}, flatten},
      {{"Permute"}, permute},
      {{"RepeatVector"}, repeat_vector},
      {{"ZeroPadding1D", "ZeroPadding2D", "ZeroPadding3D"}, zero_padding},
      {{"Cropping1D", "Cropping2D", "Cropping3D"}, cropping},
      {{"UpSampling1D", "UpSampling2D", "UpSampling3D"}, upsampling},
  };
}

}  // namespace graftwork::keras
