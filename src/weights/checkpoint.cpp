#include "graftwork/weights/checkpoint.h"

#include <fmt/format.h>

#include "graftwork/sparse/catalog.h"
#include "internal/base/name_filter.h"
#include "internal/formats/safetensors/names.h"
#include "internal/quant/scheme.h"
#include "internal/sparse/transforms.h"
#include "weights/checkpoint_roles.h"
#include "weights/checkpoint_transforms.h"
#include "weights/reports.h"

namespace graftwork {
namespace {

using weights::CheckpointWeight;
using weights::Overruling;

std::string module_name(const CheckpointWeight& weight) {
  return module_of_weight(weight.label.name).value_or(weight.label.name);
}

/// Lifts the defaults for the tensors that a pattern is aimed at, but not for those that a broad
/// pattern takes in along with ordinary matrices.
void overrule_defaults(const NamePattern& pattern, std::vector<CheckpointWeight>& all) {
  std::vector<CheckpointWeight*> matched;
  bool is_aimed = true;
  for (CheckpointWeight& weight : all) {
    if (pattern.matches(weight.label.name) || pattern.matches(module_name(weight))) {
      matched.push_back(&weight);
      const bool is_ordinary = weight.overruling == Overruling::Never
                                   ? weight.obstacle == Obstacle::None
                                   : weight.overruling == Overruling::IfMatched;
      is_aimed = is_aimed && !is_ordinary;
    }
  }
  for (CheckpointWeight* const weight : matched) {
    if (weight->overruling == Overruling::IfMatched ||
        (weight->overruling == Overruling::IfAimed && is_aimed)) {
      weight->obstacle = Obstacle::None;
    }
  }
}

Error nothing_to_prune(const CheckpointWeight& weight, const Checkpoint& checkpoint) {
  const bool can_be_named = weight.overruling != Overruling::Never;
  return {
      ErrorCode::Unsupported,
      fmt::format(
          "cannot be pruned, nor can any other: {}{}", weight.reason,
          can_be_named ? "; if it is stored as [out, in], name it with the option `include`" : ""),
      checkpoint.path, describe("tensor", weight.label.name)};
}

}  // namespace

PrunePlan plan_prune(const DenseView& input, const PruneOptions& options) {
  std::vector<CheckpointWeight> all = weights::classify_tensors(input.checkpoint);
  for (const std::string& pattern : options.include) {
    overrule_defaults(NamePattern(pattern), all);
  }
  NameFilter filter(options.include, options.exclude);
  PrunePlan result;
  const CheckpointWeight* unsupported = nullptr;
  for (const CheckpointWeight& weight : all) {
    const bool selected = filter.selects(weight.label.name, module_name(weight));
    const weights::Verdict verdict = {weight.label, weight.groups, weight.obstacle, weight.reason};
    if (const auto groups = weights::record_pruning(verdict, selected, result.report)) {
      result.plan.edits.push_back(sparse::prune_edit(weight.label.name, groups->stride));
    } else if (selected && weight.is_unsupported &&
               (unsupported == nullptr || weight.label.bytes > unsupported->label.bytes)) {
      unsupported = &weight;
    }
  }
  if (result.report.pruned.empty() && unsupported != nullptr) {
    throw nothing_to_prune(*unsupported, input.checkpoint);
  }
  weights::add_pruning_warnings(filter, result.report);
  return result;
}

SparsityReport measure_sparsity(const DenseView& input, const SparsityOptions& options) {
  weights::SparsityScan scan;
  for (const CheckpointWeight& weight : weights::classify_tensors(input.checkpoint)) {
    const Role role = weight.label.role;
    if (role != Role::ZeroPoint && role != Role::QuantizationScale) {
      scan.add({weight.label, weight.groups, weight.obstacle, weight.reason, weight.fan_in},
               weight.tensor);
    }
  }
  return std::move(scan).finish(options.execution);
}

TaskCatalog checkpoint_catalog() {
  TaskCatalog catalog = sparse_catalog();
  quant::add_to_catalog(catalog);
  catalog.transforms.insert(catalog.transforms.end(),
                            {&weights::casting_transform(), &weights::adapting_transform()});
  return catalog;
}

}  // namespace graftwork
