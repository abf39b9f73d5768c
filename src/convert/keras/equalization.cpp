// Contrast-limited adaptive histogram equalization (CLAHE).

#include "convert/indexing.h"
#include "convert/keras/images.h"

namespace graftwork::keras {
namespace {

constexpr int64_t kLevels = 256;
constexpr double kTopLevel = kLevels - 1;

/// The rows or the columns of a grid of tiles. Places are shaped to broadcast over images.
struct Tiling {
  Tiling(const Expr& images, int64_t axis, int64_t tiles)
      : count(static_cast<double>(tiles)),
        size((size_of(images, axis) + (count - 1)) / count),
        places(unsqueeze(iota(size * count), axes_between(1, 4 - axis))),
        between((to_float(places) - to_float(size) / 2) / to_float(size)) {}

  /// The tile whose centre is before a place (`side` 0) or after it (1).
  Expr neighbour(int side) const {
    return as_int64(clip(op("Floor", {between}) + side, 0, count - 1));
  }
  Expr blend(const Expr& before, const Expr& after) const {
    const Expr share = between - op("Floor", {between});
    return before * (1 - share) + after * share;
  }

  double count;
  Expr size;
  Expr places;
  Expr between;  ///< In tiles, from the first one's centre.
};

/// From histograms to the level that each level becomes.
Expr level_maps(Expr counts, const Expr& area, double clip_limit) {
  if (clip_limit > 0) {
    const Expr clipped = minimum(counts, area * (clip_limit / kLevels));
    counts = clipped + reduce("ReduceSum", counts - clipped, {1}, true) / kLevels;
  }
  const Expr sums = op("CumSum", {counts, counts.scalar(1)});
  const Expr lowest = slice(sums, 1, 0, 1);
  return clip((sums - lowest) * kTopLevel / where(equal(area, lowest), 1, area - lowest), 0,
              kTopLevel);
}

}  // namespace

Expr equalize_tiles(const Expr& images, const Shape& grid, double clip_limit) {
  const Tiling rows(images, 1, grid.at(0));
  const Tiling columns(images, 2, grid.at(1));
  const auto mirrored_out = [](const Expr& x, int64_t axis, const Tiling& tiling) {
    const Expr places = as_vector(tiling.places);
    return gather(x, minimum(places, 2 * size_of(x, axis) - 1 - places), axis);
  };
  const Expr levels =
      as_int64(clip(mirrored_out(mirrored_out(images, 1, rows), 2, columns), 0, kTopLevel));
  const Expr channels = size_of(images, 3);
  const Expr batch = unsqueeze(iota(size_of(images, 0)), {1, 2, 3});
  const auto entry = [&](const Expr& row, const Expr& column) {
    const Expr tile = (batch * rows.count + row) * columns.count + column;
    return (tile * channels + iota(channels)) * kLevels + levels;
  };
  const Expr own = as_vector(entry(rows.places / rows.size, columns.places / columns.size));
  const Expr entries = size_of(images, 0) * channels * (rows.count * columns.count * kLevels);
  const Expr counts = convert::scatter_rows(expand(images.like(0), entries), own,
                                            expand(images.like(1), shape_of(own)), "add");
  const Expr maps = as_vector(
      level_maps(reshape(counts, {-1, kLevels}), to_float(rows.size * columns.size), clip_limit));
  const auto along = [&](int side) {
    return columns.blend(gather(maps, entry(rows.neighbour(side), columns.neighbour(0))),
                         gather(maps, entry(rows.neighbour(side), columns.neighbour(1))));
  };
  return crop_images(rows.blend(along(0), along(1)), images.ints({0, 0}), sizes_of(images, 1, 3));
}

}  // namespace graftwork::keras
