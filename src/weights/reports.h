#pragma once

#include <optional>
#include <string>
#include <vector>

#include "graftwork/weights/prune.h"
#include "graftwork/weights/sparsity.h"
#include "internal/analysis/weights.h"
#include "internal/base/name_filter.h"
#include "internal/tensor/two_four.h"

// What pruning and measuring share between ONNX models and checkpoints.
namespace graftwork::weights {

/// Whether and how a tensor can be 2:4.
struct Verdict {
  TensorLabel label;
  std::optional<Reduction> groups;
  Obstacle obstacle = Obstacle::None;
  std::string reason;

  // What tells whether a sparse kernel would pay:
  uint64_t fan_in = 0;
  bool is_in_grouped_convolution = false;
  bool is_narrowed = false;
};

Verdict verdict_on(const ConstantInfo& info);

/// Lists the tensor as pruned or skipped. Returns its groups if it is to be pruned.
std::optional<Reduction> record_pruning(const Verdict& verdict, bool selected, PruneReport& report);

void add_pruning_warnings(const NameFilter& filter, PruneReport& report);

/// Collects weights, and then reads them all in one parallel pass.
class SparsityScan {
 public:
  /// `marked_two_four` stands in for the values of a stripped tensor.
  void add(const Verdict& verdict, const Tensor& tensor, bool marked_two_four = false);

  SparsityReport finish(const Execution& execution) &&;

 private:
  SparsityReport report_;
  std::vector<ScanRequest> requests_;
  std::vector<size_t> requested_rows_;
};

}  // namespace graftwork::weights
