#pragma once

#include "formats/keras/hdf5_library.h"
#include "graftwork/tensor/source.h"

namespace graftwork::keras {

/// Opens bytes as a read-only HDF5 file, so that one inside an archive needs no copy. They must
/// outlive the identifier.
hid_t open_hdf5_source(const ByteSource& source);

}  // namespace graftwork::keras
