#include "graftwork/weights/prune.h"

#include <fmt/format.h>

#include "graftwork/base/name_filter.h"
#include "graftwork/tensor/two_four.h"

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
    if (info.obstacle == Obstacle::NotAMatrix) {
      continue;
    }
    if (!selected) {
      report.skipped.push_back({label_of(info), Obstacle::None, "the patterns leave it out"});
    } else if (info.obstacle != Obstacle::None || !info.reduction) {
      report.skipped.push_back({label_of(info), info.obstacle, info.reason});
    } else {
      info.site.constant->tensor = prune_two_four(info.tensor(), info.reduction->stride);
      report.pruned.push_back({label_of(info), info.reduction->axis});
    }
  }

  for (const std::string& pattern : filter.unmatched_patterns()) {
    report.warnings.push_back(fmt::format("the pattern '{}' matches no tensor", pattern));
  }
  if (report.pruned.empty()) {
    report.warnings.emplace_back("no weight was pruned");
  }
  return report;
}

}  // namespace graftwork
