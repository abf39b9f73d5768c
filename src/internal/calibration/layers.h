#pragma once

#include "graftwork/formats/onnx/inference.h"
#include "internal/analysis/weights.h"
#include "internal/calibration/matrix.h"
#include "internal/graph/dependence.h"

namespace graftwork::calibration {

/// A weight, and each MatMul, Gemm or Conv that uses it.
struct Layer {
  struct Use {
    const Node* node = nullptr;
    Value* input = nullptr;
    bool sums_last_axis = true;  ///< Of the input of a matrix product; else the one before it.
  };

  TensorLabel label;
  std::optional<size_t> axis;  ///< The one that is summed over, as `Reduction` has it.
  Constant* constant = nullptr;
  Tensor original;

  std::vector<Use> uses;  ///< In the order of the graph. All see the same matrix.
  int64_t groups = 1;
  Shape kernel;  ///< A convolution's spatial sizes.

  MatrixLayout layout;

  int64_t input_width() const { return layout.columns; }
  int64_t output_width() const { return layout.rows; }

  Floats as_matrix(const Tensor& stored) const;
  Tensor as_stored(Floats matrix) const;
};

struct FoundLayers {
  struct Refused {
    TensorLabel weight;
    std::string reason;
  };

  std::vector<Layer> layers;  ///< In the order of the graph.
  std::vector<Refused> refused;
};

/// A layer for each of the model's `weights` whose inputs calibration can see.
FoundLayers find_layers(const Model& model, const Inference& facts,
                        const std::vector<ConstantInfo>& weights);

}  // namespace graftwork::calibration
