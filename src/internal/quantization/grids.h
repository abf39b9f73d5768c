#pragma once

#include "graftwork/quantization/quantize_model.h"
#include "internal/quant/grid.h"
#include "internal/quant/stored_grid.h"

// For weights whose grid comes from a checkpoint, or goes into one. They go by their initializers.
namespace graftwork::quantization {

/// As `quantize_model`, with no samples. A weight keeps its codes if the target can hold them and
/// the scheme has as many bits. With no scheme, the other weights stay float.
QuantizeModelReport quantize_on_grids(Model& model, const QuantizeModelOptions& options,
                                      const quant::StoredGrids& grids);

struct GridRequest {
  quant::Grid grid;
  bool may_have_factors = false;
};

struct SolvedWeight {
  Tensor matrix;  ///< [outputs, inputs], on the grid.
  Tensor steps;
  std::optional<Tensor> zeros;
  std::vector<float> factors;  ///< The input must be divided by them. Or none.
  std::optional<double> error;
};

/// GPTQ or AWQ on the products that use those weights. The model must be sorted.
std::map<std::string, SolvedWeight> solve_on_grids(
    Model& model, const std::map<std::string, GridRequest>& requests, Rounding rounding,
    const CalibrationOptions& calibration, std::vector<std::string>& warnings);

}  // namespace graftwork::quantization
