#include "graftwork/calibration/prune.h"

#include <utility>

#include "calibration/heads.h"
#include "graftwork/graph/copy.h"
#include "internal/calibration/pruning.h"

namespace graftwork {
namespace calibration {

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

}  // namespace calibration

CalibratedPruneReport prune_calibrated(Model& model, const PruneOptions& selection,
                                       PruneMethod method, const CalibrationOptions& options) {
  using namespace calibration;
  PruneReport report;
  const auto select = [&](const Model& copy, const Inference& facts) {
    return layers_to_prune(copy, facts, selection, report);
  };
  std::vector<std::string> warnings;
  Batches batches;
  try {
    batches = make_batches(model, options, options.max_error.has_value(), warnings);
  } catch (const Error& error) {
    throw error.located(model.origin.path());
  }
  const Outcome outcome =
      calibrate(model, batches, options, select, pruning_solver(method, options.execution));
  report.warnings.insert(report.warnings.end(), warnings.begin(), warnings.end());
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
