#include "convert/rules.h"

namespace graftwork::convert {
namespace {

/// Pixels in terms that do not depend on their range. Each keeps a last axis of size 1.
struct Tones {
  Expr hue;  ///< In turns from red, from 0 to 1.
  Expr brightest;
  Expr spread;  ///< From the darkest channel to the brightest.

  explicit Tones(const Expr& pixels) {
    const Exprs channels = split(pixels, -1, 3);
    const Expr& red = channels[0];
    const Expr& green = channels[1];
    const Expr& blue = channels[2];
    brightest = op("Max", channels);
    spread = brightest - op("Min", channels);
    const Expr unless_red =
        where(equal(green, brightest), (blue - red) / spread + 2, (red - green) / spread + 4);
    const Expr sixths = where(equal(red, brightest), (green - blue) / spread, unless_red);
    const Expr turns = where(spread > 0, sixths / 6, 0);
    hue = where(turns < 0, turns + 1, turns);
  }

  Expr saturation() const { return where(brightest > 0, spread / brightest, 0); }
};

/// The pixels of a hue at full saturation and brightness.
Expr pure_color(const Expr& hue) {
  const auto by_channel = [&](const Integers& numbers) {
    return cast(hue.ints(numbers), hue.dtype());
  };
  // Red rises with the distance from cyan; green and blue fall with that from themselves.
  const Expr distances = op("Abs", {hue * 6 - by_channel({3, 2, 4})});
  const Expr levels = distances * by_channel({1, -1, -1}) + by_channel({-1, 2, 2});
  return clip(levels, 0, 1);
}

Expr mix(const Expr& hue, const Expr& saturation, const Expr& brightest) {
  return (1 - saturation + saturation * pure_color(hue)) * brightest;
}

Results rgb_to_hsv(const Call& call) {
  const Tones tones(call[0]);
  return concat({tones.hue, tones.saturation(), tones.brightest}, -1);
}

Results hsv_to_rgb(const Call& call) {
  const Exprs channels = split(call[0], -1, 3);
  return mix(channels[0], channels[1], channels[2]);
}

Results adjust_hue(const Call& call) {
  const Tones tones(cast(call[0], DType::Float32));
  const Expr turned = tones.hue + call[1];
  return tones.brightest + (pure_color(turned - op("Floor", {turned})) - 1) * tones.spread;
}

Results adjust_saturation(const Call& call) {
  const Tones tones(cast(call[0], DType::Float32));
  return mix(tones.hue, minimum(maximum(tones.saturation() * call[1], 0), 1), tones.brightest);
}

Results adjust_contrast(const Call& call) {
  const Expr images = cast(call[0], DType::Float32);
  const Expr means = reduce("ReduceMean", images, {-3, -2}, true);
  return (images - means) * call[1] + means;
}

}  // namespace

Family colors() {
  return {"Colors",
          {
              {"AdjustContrastv2", adjust_contrast},
              {"AdjustHue", adjust_hue},
              {"AdjustSaturation", adjust_saturation},
              {"HSVToRGB", hsv_to_rgb},
              {"RGBToHSV", rgb_to_hsv},
          }};
}

}  // namespace graftwork::convert
