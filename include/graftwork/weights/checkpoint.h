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

}  // namespace graftwork
