#include "internal/analysis/shapes.h"
#include "internal/quantization/grids.h"
#include "quantization/calibrating.h"

namespace graftwork::quantization {

std::map<std::string, SolvedWeight> solve_on_grids(
    Model& model, const std::map<std::string, GridRequest>& requests, Rounding rounding,
    const CalibrationOptions& calibration, std::vector<std::string>& warnings) {
  // The grids are the requests'. The scheme only says that the inputs stay float.
  const QuantizeModelOptions options = {
      .scheme = "w4a16", .calibration = calibration, .rounding = rounding};
  const Recipe recipe(options);
  const std::unique_ptr<Inference> facts = infer_shapes(model);
  QuantizeModelReport report;
  std::vector<Weight> weights = find_weights(model, *facts, options, report);
  std::erase_if(weights, [&](const Weight& weight) {
    return weight.kind != Kind::Product || !requests.contains(weight.name);
  });
  for (Weight& weight : weights) {
    weight.precision.grid = requests.at(weight.name).grid;
    weight.may_have_factors = requests.at(weight.name).may_have_factors;
  }
  Calibration state = {&model,
                       &model,
                       facts.get(),
                       &recipe,
                       &options,
                       &report,
                       calibration::make_batches(model, calibration, false, warnings)};
  if (rounding == Rounding::Awq) {
    observe_inputs(state, weights);
  }
  solve_weights(state, weights);
  std::ranges::move(report.warnings, std::back_inserter(warnings));
  std::map<std::string, SolvedWeight> solved;
  for (const Weight& weight : weights) {
    solved[weight.name] = {weight.prepared(), weight.steps.value_or(Tensor()), weight.zeros,
                           weight.factors, weight.error};
  }
  return solved;
}

}  // namespace graftwork::quantization
