#pragma once

#include <cstdint>
#include <vector>

#include "graftwork/tensor/source.h"

namespace graftwork {

/// Steps are in elements.
struct GatherAxis {
  int64_t length = 1;
  int64_t from = 0;
  int64_t to = 0;
};

/// The elements to fetch from a source, and where each goes. The last axis has `to` = 1.
struct GatherBox {
  int64_t first = 0;
  std::vector<GatherAxis> axes;
};

/// Fetches a box of elements that are `width` bytes wide, in few reads and through a buffer that
/// stays in the cache.
void gather(const ByteSource& source, size_t width, const GatherBox& box, Bytes out);

}  // namespace graftwork
