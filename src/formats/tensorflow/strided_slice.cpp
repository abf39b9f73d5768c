#include "internal/formats/tensorflow/strided_slice.h"

#include <algorithm>

namespace graftwork::tf {

std::vector<SliceStep> slice_steps(const Node& node, size_t rank, size_t entries) {
  using Kind = SliceStep::Kind;
  std::vector<SliceStep> steps;
  std::optional<size_t> ellipsis;
  for (size_t entry = 0; entry < entries; ++entry) {
    const auto has = [&](const char* mask) {
      return entry < 64 &&
             (static_cast<uint64_t>(node.attribute_or<int64_t>(mask, 0)) >> entry & 1) != 0;
    };
    if (has("ellipsis_mask")) {
      if (ellipsis) {
        throw Error(ErrorCode::InvalidInput, "has two ellipses", {}, describe(node));
      }
      ellipsis = steps.size();
    } else if (has("new_axis_mask")) {
      steps.push_back({Kind::NewAxis});
    } else if (has("shrink_axis_mask")) {
      steps.push_back({Kind::Index, entry, has("begin_mask"), false});
    } else {
      steps.push_back({Kind::Range, entry, has("begin_mask"), has("end_mask")});
    }
  }
  const size_t named = steps.size() - std::ranges::count(steps, Kind::NewAxis, &SliceStep::kind);
  if (named > rank) {
    throw Error(ErrorCode::InvalidInput, "slices more axes than its input has", {}, describe(node));
  }
  steps.insert(steps.begin() + static_cast<ptrdiff_t>(ellipsis.value_or(steps.size())),
               rank - named, SliceStep());
  return steps;
}

}  // namespace graftwork::tf
