#include <algorithm>

#include "convert/indexing.h"
#include "convert/rules.h"

// Diagonals are numbered as TensorFlow's are: the main one is 0, and those above it are positive.
namespace graftwork::convert {
namespace {

Expr height_of(const Expr& matrices) { return size_of(matrices, -2); }
Expr width_of(const Expr& matrices) { return size_of(matrices, -1); }
Expr merge_last_axes(const Expr& x) { return merge_axes(x, x.axis(-2), x.rank()); }

/// The diagonal of each element of a matrix.
Expr diagonal_numbers(const Expr& height, const Expr& width) {
  return iota(width) - unsqueeze(iota(height), {1});
}

Results band_part(const Call& call) {
  const Expr numbers = diagonal_numbers(height_of(call[0]), width_of(call[0]));
  const Expr below = as_int64(call[1]);
  const Expr above = as_int64(call[2]);
  const Expr is_kept = ((below < 0) | (numbers >= -below)) & ((above < 0) | (numbers <= above));
  return where(is_kept, call[0], 0);
}

/// Neighbouring diagonals that are packed as rows of equal length, the highest first.
struct Band {
  int64_t lowest = 0;
  int64_t highest = 0;
  bool pads_upper_in_front = false;
  bool pads_lower_in_front = false;

  /// The first version of each operator lacks the input in `slot`, and the second the alignment.
  Band(const Call& call, size_t slot) {
    if (slot >= call.inputs.size()) {
      return;
    }
    const Integers limits = call[slot].integers();
    if (limits.empty() || limits.size() > 2 || limits.front() > limits.back()) {
      throw Error(ErrorCode::InvalidInput, "has a k that is no range of diagonals");
    }
    lowest = limits.front();
    highest = limits.back();
    const std::string alignment =
        call.text("align", call.node.op.type.ends_with("V3") ? "RIGHT_LEFT" : "LEFT_LEFT");
    pads_upper_in_front = alignment.starts_with("RIGHT");
    pads_lower_in_front = alignment.ends_with("RIGHT");
  }

  bool is_single() const { return lowest == highest; }

  /// The number of the diagonal that is nearest to the main one, and so the longest.
  int64_t longest() const { return std::clamp<int64_t>(0, lowest, highest); }
};

/// A band in matrices of a certain size.
struct Packing {
  Band band;
  Expr height;
  Expr width;

  Expr length_of(const Expr& numbers) const {
    return minimum(height + minimum(numbers, 0), width - maximum(numbers, 0));
  }

  Expr row_length() const { return length_of(height.scalar(band.longest())); }

  /// Where in its row each diagonal starts.
  Expr start_of(const Expr& numbers) const {
    const Expr spare = row_length() - length_of(numbers);
    const Expr none = spare.like(0);
    return where(numbers > 0, band.pads_upper_in_front ? spare : none,
                 band.pads_lower_in_front ? spare : none);
  }

  /// Matrices with the packed diagonals in the band, and `others` around it.
  Expr unpack(const Expr& packed, const Expr& others) const {
    const Expr numbers = diagonal_numbers(height, width);
    const Expr highest = numbers.scalar(band.highest);
    const Expr is_in_band = (numbers >= numbers.scalar(band.lowest)) & (numbers <= highest);
    const Expr steps = minimum(iota(width), unsqueeze(iota(height), {1}));
    const Expr sources = (highest - numbers) * row_length() + start_of(numbers) + steps;
    const Expr elements = band.is_single() ? packed : merge_last_axes(packed);
    return where(is_in_band, gather(elements, where(is_in_band, sources, 0), -1), others);
  }
};

Expr input_or(const Call& call, size_t slot, const Expr& usual) {
  return slot < call.inputs.size() ? call[slot] : usual;
}

Results make_matrices(const Call& call) {
  const Band band(call, 1);
  const Expr& packed = call[0];
  const Expr least_height = width_of(packed) + packed.scalar(std::max<int64_t>(-band.highest, 0));
  const Expr least_width = width_of(packed) + packed.scalar(std::max<int64_t>(band.lowest, 0));
  // A size of -1 is as small as can be, but with two of them the matrices are square.
  const Expr height = as_int64(input_or(call, 2, packed.scalar(-1)));
  const Expr width = as_int64(input_or(call, 3, packed.scalar(-1)));
  const Expr side = where((height < 0) & (width < 0), maximum(least_height, least_width), 0);
  const Packing packing = {band, maximum(maximum(height, least_height), side),
                           maximum(maximum(width, least_width), side)};
  return packing.unpack(packed, input_or(call, 4, packed.like(0)));
}

Results set_diagonals(const Call& call) {
  const Packing packing = {Band(call, 2), height_of(call[0]), width_of(call[0])};
  return with_shape(packing.unpack(call[1], call[0]), partial_shape(call[0]));
}

Results get_diagonals(const Call& call) {
  const Expr& x = call[0];
  const Band band(call, 1);
  const Packing packing = {band, height_of(x), width_of(x)};
  const Expr highest = x.scalar(band.highest);
  const Expr numbers =
      band.is_single() ? highest
                       : highest - unsqueeze(iota(x.scalar(band.highest - band.lowest + 1)), {1});
  const Expr steps = iota(packing.row_length()) - packing.start_of(numbers);
  const Expr sources = (steps - minimum(numbers, 0)) * packing.width + steps + maximum(numbers, 0);
  if (band.is_single()) {
    return gather(merge_last_axes(x), sources, -1);
  }
  const Expr is_inside = (steps >= 0) & (steps < packing.length_of(numbers));
  return where(is_inside, gather(merge_last_axes(x), where(is_inside, sources, 0), -1), call[2]);
}

Results make_diagonal_tensor(const Call& call) {
  const Expr elements = as_vector(call[0]);
  const Expr count = size_of(elements, 0);
  return reshape(where(equal(diagonal_numbers(count, count), 0), elements, 0),
                 concat({shape_of(call[0]), shape_of(call[0])}));
}

Results get_tensor_diagonal(const Call& call) {
  const int64_t rank = call[0].rank() / 2;
  const Expr shape = sizes_of(call[0], 0, rank);
  const Expr count = reduce("ReduceProd", shape, {0});
  return reshape(gather(as_vector(call[0]), iota(count) * (count + 1)), shape);
}

}  // namespace

Family diagonals() {
  return {"Diagonals",
          {
              {"Diag", make_diagonal_tensor},
              {"DiagPart", get_tensor_diagonal},
              {"MatrixBandPart", band_part},
              {"MatrixDiag", make_matrices},
              {"MatrixDiagPart", get_diagonals},
              {"MatrixDiagPartV2", get_diagonals},
              {"MatrixDiagPartV3", get_diagonals},
              {"MatrixDiagV2", make_matrices},
              {"MatrixDiagV3", make_matrices},
              {"MatrixSetDiag", set_diagonals},
              {"MatrixSetDiagV2", set_diagonals},
              {"MatrixSetDiagV3", set_diagonals},
          }};
}

}  // namespace graftwork::convert
