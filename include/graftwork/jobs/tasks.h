#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "graftwork/base/execution.h"
#include "graftwork/jobs/job.h"

// A job's work on one shard, as bytes that a scheduler can send to another machine.
namespace graftwork {

/// Returns what `run_task` gives for each task, in order. A task may run anywhere that sees the
/// same files under the same paths, and may run more than once.
using TaskRunner = std::function<std::vector<std::string>(const std::vector<std::string>& tasks)>;

/// A pass over the weights that a plan depends on, such as counting their zeros.
struct Scan {
  std::string_view name;  ///< As a `Transform`'s.

  /// A few bytes of findings for each tensor.
  std::vector<std::string> (*run)(std::span<const Tensor> tensors,
                                  const Execution& execution) = nullptr;
};

/// The findings for those tensors of the job's result. A folder's shards are left to `run_tasks` if
/// there is one.
std::vector<std::string> run_scan(const CheckpointJob& job, const Scan& scan,
                                  const std::vector<std::string>& names, const Execution& execution,
                                  const TaskRunner& run_tasks);

/// What a machine can be asked to do.
struct TaskCatalog {
  std::vector<const Transform*> transforms;
  std::vector<const Scan*> scans;
};

/// Throws if the task is of another version of the library, or this machine sees other files.
std::string run_task(const std::string& task, const TaskCatalog& catalog,
                     const Execution& execution = {});

}  // namespace graftwork
