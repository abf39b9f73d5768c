#include "internal/tensor/range_watch.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "internal/tensor/cast.h"
#include "tensor/converter.h"

namespace graftwork {

void RangeWatch::note(uint64_t first, uint64_t count, ConstBytes elements) {
  std::array<float, kFloatBlock> buffer;
  for (uint64_t done = 0; done < count; done += kFloatBlock) {
    const std::span block(buffer.data(), std::min<uint64_t>(kFloatBlock, count - done));
    std::memcpy(block.data(), &elements[done * sizeof(float)], block.size_bytes());
    if (kernels::clamp_floats(block, limit_) != 0) {
      is_exceeded_ = true;
    }
  }
  const std::scoped_lock lock(mutex_);
  uint64_t end = first + count;
  auto next = noted_.upper_bound(end);
  while (next != noted_.begin() && std::prev(next)->second >= first) {
    const auto touching = std::prev(next);
    first = std::min(first, touching->first);
    end = std::max(end, touching->second);
    next = noted_.erase(touching);
  }
  noted_.emplace(first, end);
}

bool RangeWatch::is_within_limit(const Execution& execution) {
  const std::map<uint64_t, uint64_t> all = {{0, tensor_.element_count()}};
  if (!is_exceeded_ && noted_ != all) {
    is_exceeded_ = count_beyond(tensor_, limit_, execution) != 0;
    noted_ = all;
  }
  return !is_exceeded_;
}

}  // namespace graftwork
