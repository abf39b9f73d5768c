#pragma once

#include "graftwork/jobs/run.h"
#include "graftwork/sparse/dense_view.h"
#include "graftwork/weights/prune.h"
#include "graftwork/weights/sparsity.h"

// A checkpoint has no graph, so a tensor's role and axis come from a table by architecture.
namespace graftwork {

struct PrunePlan {
  CheckpointPlan plan;
  PruneReport report;
};

/// Plans to make each weight whose layout is known 2:4 along its input axis. Embeddings, routers
/// and the output head are left alone, unless an `include` pattern matches nothing but such
/// tensors. Patterns may match the tensor's name or its module's. The result is not compressed.
/// Throws if nothing is pruned for want of a known layout.
PrunePlan plan_prune(const DenseView& input, const PruneOptions& options = {});

SparsityReport measure_sparsity(const DenseView& input, const SparsityOptions& options = {});

struct CheckpointCastOptions {
  DType dtype = DType::Float16;
  std::vector<std::string> keep;  ///< Patterns for tensors or modules that keep their type.

  /// A model in half precision keeps the float32 tensors that it has, as it has them on purpose.
  bool keep_sensitive = true;
};

struct CheckpointCastReport {
  std::vector<std::string> converted;
  std::vector<std::string> kept;
  std::vector<std::string> warnings;
};

struct CheckpointCastPlan {
  CheckpointPlan plan;
  CheckpointCastReport report;
};

/// For float32, float16 and bfloat16. A value that would become infinite fails the job as it runs.
CheckpointCastPlan plan_cast(const DenseView& input, const CheckpointCastOptions& options);

/// What `run_task` needs for any of the library's jobs.
TaskCatalog checkpoint_catalog();

}  // namespace graftwork
