#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "graftwork/jobs/tasks.h"
#include "internal/sparse/format.h"

// The edits and the scan that this layer adds to checkpoint jobs.
namespace graftwork::sparse {

/// As `prune_two_four`.
TensorEdit prune_edit(const std::string& name, uint64_t stride);

/// Leaves the tensor out.
TensorEdit skip_edit(const std::string& name);

/// From the module's weight to its parts.
TensorEdit encode_edit(const std::string& module, const SparseFormat& format,
                       const SparsityProfile& profile);

/// From the parts whose names start with `location.name` to the tensor `dense_name`.
TensorEdit decode_edit(const ModuleLocation& location, const SparseFormat& format,
                       const std::string& dense_name);

bool is_encoding(const TensorEdit& edit);

/// The tensors that the job has made 2:4 along their rows, and has not touched since.
std::set<std::string> two_four_by_construction(const CheckpointJob& job);

/// As `profile_tensors`, for those tensors of the job's result. See `run_scan`.
std::vector<SparsityProfile> profile_job(const CheckpointJob& job,
                                         const std::vector<std::string>& names,
                                         const Execution& execution, const TaskRunner& run_tasks);

}  // namespace graftwork::sparse
