#pragma once

#include "graftwork/jobs/tasks.h"

namespace graftwork {

/// What `run_task` needs for the jobs of pruning, compression and decompression.
TaskCatalog sparse_catalog();

}  // namespace graftwork
