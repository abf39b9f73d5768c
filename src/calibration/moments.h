#pragma once

#include <functional>

#include "internal/calibration/layers.h"
#include "internal/calibration/padding.h"

namespace graftwork::calibration {

/// For each group of a layer in turn, the sum of x x' over every vector x that a row of its weights
/// meets, except in padding.
class Moments {
 public:
  /// The layer must outlive it.
  explicit Moments(const Layer& layer);

  /// Adds one batch of one use. Throws if the sums are then not finite. Returns false if the
  /// padding had to count, because it could not be told from the rest.
  bool add(const Layer::Use& use, const Activation& batch);

  Floats finish() &&;

 private:
  const Layer* layer_;
  Floats sums_;  ///< The upper triangles.
};

/// Calls `work` with each group's rows of `matrix`, as `Layer::as_matrix` has it, and its moments.
void for_each_group(const Layer& layer, Floats& matrix, Floats& moments,
                    const std::function<void(const Block& weights, const Block& moments)>& work);

/// The sum of squares of what the weights give for the inputs behind the moments.
double output_energy(const Block& weights, const Block& moments);

/// How far the layer's results on those inputs move with the new weights, relative to their norm.
/// The weights are as they are stored, so their rounding counts.
double layer_error(const Layer& layer, const Tensor& stored, Floats& moments);

/// Whether the two meet the same vectors.
bool share_moments(const Layer& one, const Layer& other);

}  // namespace graftwork::calibration
