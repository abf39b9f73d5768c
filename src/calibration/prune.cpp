#include "graftwork/calibration/prune.h"

#include "calibration/heads.h"
#include "calibration/pruning_solvers.h"

namespace graftwork {

CalibratedPruneReport prune_calibrated(Model& model, const PruneOptions& selection,
                                       PruneMethod method, const CalibrationOptions& options) {
  using namespace calibration;
  PruneReport report;
  const auto select = [&](const Model& copy, const Inference& facts) {
    std::vector<Layer> layers = find_layers(copy, facts, selection, report);
    spare_output_heads(copy, selection, layers, report);
    return layers;
  };
  const Outcome outcome =
      calibrate(model, options, select, pruning_solver(method, options.execution));
  for (const auto& [layer, error] : outcome.solved) {
    report.pruned.push_back({layer.entry.tensor, layer.entry.axis, error});
  }
  for (const Layer& layer : outcome.unmeasured) {
    report.skipped.push_back({layer.entry.tensor, Obstacle::TooSensitive,
                              "the option `max_error` cannot judge it: no float output needs it"});
  }
  for (const Layer& layer : outcome.over_budget) {
    report.skipped.push_back({layer.entry.tensor, Obstacle::TooSensitive,
                              "pruning it would pass the option `max_error`"});
  }
  report.warnings.insert(report.warnings.end(), outcome.warnings.begin(), outcome.warnings.end());
  return {std::move(report), outcome.report};
}

}  // namespace graftwork
