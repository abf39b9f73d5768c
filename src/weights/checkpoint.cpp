#include "graftwork/weights/checkpoint.h"

#include <algorithm>

#include "internal/base/name_filter.h"
#include "internal/formats/safetensors/names.h"
#include "weights/checkpoint_roles.h"
#include "weights/reports.h"

namespace graftwork {
namespace {

using weights::CheckpointWeight;

std::string module_name(const CheckpointWeight& weight) {
  return module_of_weight(weight.label.name).value_or(weight.label.name);
}

/// Lifts the defaults for the tensors that a pattern is aimed at, but not for those that a broad
/// pattern takes in along with ordinary matrices.
void overrule_defaults(const NamePattern& pattern, std::vector<CheckpointWeight>& all) {
  std::vector<CheckpointWeight*> spared;
  for (CheckpointWeight& weight : all) {
    if (!pattern.matches(weight.label.name) && !pattern.matches(module_name(weight))) {
      continue;
    }
    if (weight.is_spared) {
      spared.push_back(&weight);
    } else if (weight.obstacle == Obstacle::None) {
      return;
    }
  }
  for (CheckpointWeight* const weight : spared) {
    weight->obstacle = Obstacle::None;
  }
}

}  // namespace

PrunePlan plan_prune(const DenseView& input, const PruneOptions& options) {
  std::vector<CheckpointWeight> all = weights::classify_tensors(input.checkpoint);
  for (const std::string& pattern : options.include) {
    overrule_defaults(NamePattern(pattern), all);
  }
  NameFilter filter(options.include, options.exclude);
  PrunePlan result = {.plan = copying_plan(input)};
  for (const CheckpointWeight& weight : all) {
    const bool selected = filter.selects(weight.label.name, module_name(weight));
    const weights::Verdict verdict = {weight.label, weight.groups, weight.obstacle, weight.reason};
    if (const auto groups = weights::record_pruning(verdict, selected, result.report)) {
      result.plan.actions[weight.label.name].prune_stride = groups->stride;
    }
  }
  weights::add_pruning_warnings(filter, result.report);
  return result;
}

SparsityReport measure_sparsity(const DenseView& input, const SparsityOptions& options) {
  weights::SparsityScan scan;
  for (const CheckpointWeight& weight : weights::classify_tensors(input.checkpoint)) {
    const Role role = weight.label.role;
    if (role != Role::ZeroPoint && role != Role::QuantizationScale) {
      const Shape& shape = weight.label.shape;
      const size_t output_axis = weight.groups && weight.groups->axis == 0 ? 1 : 0;
      const bool is_matrix = weight.groups && shape.size() > 1 && shape[output_axis] > 0 &&
                             weight.obstacle != Obstacle::EmbeddingTable;
      const uint64_t fan_in = is_matrix ? count_elements(shape) / shape[output_axis] : 0;
      scan.add({weight.label, weight.groups, weight.obstacle, weight.reason, fan_in},
               weight.tensor);
    }
  }
  return std::move(scan).finish(options.execution);
}

}  // namespace graftwork
