#pragma once

#include <cstdint>

// What the library and its HDF5 worker say to each other. The worker is started with the size of
// the file, and replies once it has opened it. Then the library asks:
//
//   {"has": path}                        for whether the object exists
//   {"strings": path, "attribute": name} for a list of texts
//   {"dataset": path}                    for {"shape", "stored_bytes", "plain_offset"}
//   {"decode": offset, "size"}           for a reply, then those bytes of the last dataset as
//   float32
//
// Before any reply the worker may send {"read": offset, "size"}, and gets those bytes of the file.
namespace graftwork::worker {

inline constexpr uint64_t kLargestHdf5Read = uint64_t{4} << 20;

}  // namespace graftwork::worker
