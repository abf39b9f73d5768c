#pragma once

#include <hdf5.h>

#include <cstdint>

namespace graftwork::worker {

/// Opens the file whose bytes the library sends on request, so one inside an archive needs no copy.
hid_t open_sent_file(uint64_t size);

}  // namespace graftwork::worker
