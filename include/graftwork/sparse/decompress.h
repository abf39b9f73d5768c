#pragma once

#include <string>
#include <vector>

#include "graftwork/jobs/run.h"
#include "graftwork/sparse/dense_view.h"

namespace graftwork {

struct DecompressOptions {
  /// Dense tensors to leave out: patterns for whole names, as `NamePattern` reads them. A bare
  /// parameter name other than "weight" and "bias", such as "weight_scale", applies in every
  /// module.
  std::vector<std::string> skip;
};

struct DecompressReport {
  std::vector<CompressedTensor> decompressed;
  std::vector<std::string> skipped;
  std::vector<std::string> warnings;
};

struct DecompressPlan {
  CheckpointPlan plan;
  DecompressReport report;
};

/// Reads no tensor. Masks are checked against their counts as the plan runs.
DecompressPlan plan_decompress(const DenseView& input, const DecompressOptions& options = {});

}  // namespace graftwork
