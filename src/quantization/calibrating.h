#pragma once

#include <functional>

#include "quantization/observations.h"

// The steps of a calibrated run, by their files. Each adds to what the weights hold.
namespace graftwork::quantization {

/// What they all work from.
struct Calibration {
  Model* model;
  const Model* original;  ///< Before any pruning in the same sweep.
  const Inference* facts;
  const Recipe* recipe;
  const QuantizeModelOptions* options;
  QuantizeModelReport* report;
  calibration::Batches batches;
  Observations observations;
  Ranges ranges;
  TensorStore store;
};

/// Calls `use(first_row, rows)` for parts of a matrix, in order.
void for_each_part(const Tensor& matrix,
                   const std::function<void(int64_t, const calibration::Block&)>& use);

/// The weights that can have factors, by the input that they share.
std::vector<std::vector<Weight*>> group_by_input(std::span<Weight> weights);

// input_ranges.cpp

/// Runs the samples, smooths the inputs, and chooses the ranges. It takes out the weights whose
/// inputs would need a range and show none.
void observe_inputs(Calibration& state, std::vector<Weight>& weights);

// smoothing.cpp

/// SmoothQuant's factors for the weights that read one input. Without an `alpha`, those with the
/// least expected error, and none if they would gain little.
Floats smoothing_factors(std::span<Weight* const> weights, const Observation& input,
                         const Recipe& recipe, std::optional<double> alpha);

// solving.cpp

/// Rounds by GPTQ or AWQ, and prunes if it is asked to.
void solve_weights(Calibration& state, std::span<Weight> weights);

// settling.cpp

/// Raises the steps of these rows so that the bias fits ONNX Runtime's 32-bit sums.
void make_room_for_bias(const Calibration& state, const Weight& weight, int64_t first_row,
                        std::span<float> steps);

/// Gives the weight its scales if it has none, corrects its biases, and measures its error.
void settle_weight(Calibration& state, Weight& weight);

// judging.cpp

struct Choice {
  std::vector<const Weight*> quantized;
  std::vector<const Weight*> spared;
};

/// Measures the error on the held-out samples, and keeps it within the budget. `wider` gets the
/// 8-bit forms of 4-bit weights, if the budget needs any. Throws if the result is not finite.
Choice judge(Calibration& state, const std::vector<Weight>& weights, std::vector<Weight>& wider);

}  // namespace graftwork::quantization
