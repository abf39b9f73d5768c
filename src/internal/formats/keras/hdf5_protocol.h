#pragma once

#include <cstdint>

#include "internal/base/packet.h"

// What the library and its HDF5 worker say to each other. The worker is started with the size of
// the file, which it answers like a request. Each packet starts with one of these numbers.
namespace graftwork::worker {

enum Hdf5Request : int64_t {
  kHas,      ///< A path, for whether it exists.
  kStrings,  ///< A path and the name of an attribute, for a list of texts.
  kDataset,  ///< A path, for the shape, the bytes stored, and the offset of plain float32 or -1.
  kDecode,   ///< An offset and a size, for those bytes of the last dataset as float32.
};

enum Hdf5Reply : int64_t {
  kDone,    ///< With what the request is for.
  kFailed,  ///< With an `ErrorCode` and a cause.
  kNeeds,   ///< An offset and a size. The library sends those bytes of the file, and waits on.
};

inline constexpr int64_t kLargestHdf5Read = int64_t{4} << 20;

}  // namespace graftwork::worker
