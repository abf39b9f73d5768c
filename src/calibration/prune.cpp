#include "graftwork/calibration/prune.h"

#include <utility>

#include "calibration/heads.h"
#include "calibration/pruning_solvers.h"
#include "graftwork/graph/copy.h"

namespace graftwork {
namespace calibration {
namespace {

/// A layer for each weight that `prune` would take, except the heads. `report` gets all others.
std::vector<Layer> layers_to_prune(const Model& model, const Inference& facts,
                                   const PruneOptions& selection, PruneReport& report) {
  Model by_magnitude = copy_model(model);
  report = prune(by_magnitude, selection);
  const std::vector<PruneReport::Pruned> pruned = std::exchange(report.pruned, {});
  const std::vector<ConstantInfo> constants = analyze_constants(model);
  std::vector<ConstantInfo> weights;
  for (const ConstantInfo& info : constants) {  // The report has them in this order.
    if (weights.size() < pruned.size() && pruned[weights.size()].tensor.name == info.site.name &&
        info.obstacle == Obstacle::None && info.groups()) {
      weights.push_back(info);
    }
  }
  auto [layers, refused] = find_layers(model, facts, weights);
  for (const auto& [weight, reason] : refused) {
    report.skipped.push_back({weight, Obstacle::NotCalibrated, reason});
  }
  for (const Layer& head : take_out_heads(model, constants, selection.include, layers)) {
    report.skipped.push_back(
        {head.label, Obstacle::OutputHead,
         "it is the output head; name it in the option `include` to prune it"});
  }
  return std::move(layers);
}

}  // namespace
}  // namespace calibration

CalibratedPruneReport prune_calibrated(Model& model, const PruneOptions& selection,
                                       PruneMethod method, const CalibrationOptions& options) {
  using namespace calibration;
  PruneReport report;
  const auto select = [&](const Model& copy, const Inference& facts) {
    return layers_to_prune(copy, facts, selection, report);
  };
  const Outcome outcome =
      calibrate(model, options, select, pruning_solver(method, options.execution));
  for (const auto& [layer, error] : outcome.solved) {
    report.pruned.push_back({layer.label, layer.axis, error});
  }
  for (const Layer& layer : outcome.unmeasured) {
    report.skipped.push_back({layer.label, Obstacle::TooSensitive,
                              "the option `max_error` cannot judge it: no float output needs it"});
  }
  for (const Layer& layer : outcome.over_budget) {
    report.skipped.push_back(
        {layer.label, Obstacle::TooSensitive, "pruning it would pass the option `max_error`"});
  }
  report.warnings.insert(report.warnings.end(), outcome.warnings.begin(), outcome.warnings.end());
  return {std::move(report), outcome.report};
}

}  // namespace graftwork
