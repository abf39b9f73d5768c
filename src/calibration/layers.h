#pragma once

#include "calibration/matrix.h"
#include "graftwork/formats/onnx/inference.h"
#include "graftwork/weights/prune.h"
#include "internal/analysis/weights.h"
#include "internal/graph/dependence.h"

namespace graftwork::calibration {

/// A weight, and each MatMul, Gemm or Conv that uses it.
struct Layer {
  struct Use {
    const Node* node = nullptr;
    Value* input = nullptr;
    bool sums_last_axis = true;  ///< Of the input of a matrix product; else the one before it.
  };

  PruneReport::Pruned entry;
  Constant* constant = nullptr;
  Tensor dense;

  std::vector<Use> uses;  ///< In the order of the graph. All see the same matrix.
  int64_t groups = 1;
  Shape kernel;  ///< A convolution's spatial sizes.

  MatrixLayout layout;

  int64_t input_width() const { return layout.columns; }
  int64_t output_width() const { return layout.rows; }

  Floats as_matrix(const Tensor& stored) const;
  Tensor as_stored(Floats matrix) const;
};

/// A layer for each weight that `prune` would take, in the order of the graph. `report` gets the
/// weights that have none.
std::vector<Layer> find_layers(const Model& model, const Inference& facts,
                               const PruneOptions& selection, PruneReport& report);

}  // namespace graftwork::calibration
