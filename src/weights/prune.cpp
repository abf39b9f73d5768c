#include "graftwork/weights/prune.h"

#include "weights/reports.h"

namespace graftwork {

PruneReport prune(Model& model, const PruneOptions& options) {
  NameFilter filter(options.include, options.exclude);
  if (count_stripped(model) != 0) {
    throw Error(ErrorCode::Unsupported,
                "is stripped, so it has no weights to prune; prune the original, or reconstruct it",
                model.origin.path());
  }

  PruneReport report;
  for (const ConstantInfo& info : analyze_constants(model)) {
    const bool selected = filter.selects(info.site.name);
    if (const auto groups = weights::record_pruning(weights::verdict_on(info), selected, report)) {
      info.site.constant->tensor = prune_two_four(info.tensor(), groups->stride);
    }
  }
  weights::add_pruning_warnings(filter, report);
  return report;
}

}  // namespace graftwork
