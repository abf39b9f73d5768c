#pragma once

#include "graftwork/jobs/job.h"

// The transforms that this layer adds to the catalog.
namespace graftwork::weights {

const Transform& casting_transform();
const Transform& adapting_transform();

}  // namespace graftwork::weights
