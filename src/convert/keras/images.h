#pragma once

#include "convert/keras/rules.h"

namespace graftwork::keras {

/// Applies `build`, which wants [batch, height, width, channels], to one image or a batch in either
/// layout.
Expr on_images(const Expr& x, bool is_channels_first,
               const std::function<Expr(const Expr&)>& build);

struct Resizing {
  std::string method = "bilinear";
  bool antialiases = false;
  bool crops = false;  ///< To the new aspect ratio, as `pads` does.
  bool pads = false;
  double filler = 0;
};

/// As tf.image.resize: the result is float32, unless the method is "nearest".
Expr resize_images(Expr images, const Expr& size, const Resizing& how);

/// Equalizes the histogram of each tile of a grid, in levels from 0 to 255.
Expr equalize_tiles(const Expr& images, const Shape& grid, double clip_limit);

/// Rounds and saturates for an integer type.
Expr as_pixels(const Expr& x, DType dtype);

/// `before` and `after` are for the height and the width.
Expr pad_images(const Expr& images, const Expr& before, const Expr& after, double filler = 0);
Expr crop_images(const Expr& images, const Expr& corner, const Expr& size);

}  // namespace graftwork::keras
