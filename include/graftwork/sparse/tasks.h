#pragma once

#include <functional>
#include <string>
#include <vector>

#include "graftwork/base/execution.h"

// A checkpoint job's work on one shard, as bytes that a scheduler can send to another machine.
namespace graftwork {

/// Returns what `run_task` gives for each task, in order. A task may run anywhere that sees the
/// same files under the same paths, and may run more than once.
using TaskRunner = std::function<std::vector<std::string>(const std::vector<std::string>& tasks)>;

/// Throws if the task is of another version of the library, or this machine sees other files.
std::string run_task(const std::string& task, const Execution& execution = {});

}  // namespace graftwork
