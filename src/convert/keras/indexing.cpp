#include "convert/keras/indexing.h"

#include <algorithm>
#include <limits>

namespace graftwork::keras {
namespace {

constexpr int64_t kPastTheEnd = std::numeric_limits<int64_t>::max();
constexpr int64_t kBeforeTheStart = std::numeric_limits<int64_t>::min();

struct Range {
  int64_t start = 0;
  int64_t end = kPastTheEnd;
  int64_t step = 1;

  bool operator==(const Range&) const = default;
};

Range read_slice(const Setting& part) {
  const auto bound = [&](std::string_view key, int64_t fallback) {
    return part[key].is_null() ? fallback : to_integer(key, part[key]);
  };
  const int64_t step = bound("step", 1);
  // Going backwards from before the first element, Python gives nothing and ONNX that element.
  if (step == 0 || !part["class_name"].is_null() || (step < 0 && bound("start", -1) < -1)) {
    throw bad_setting("an index", part);
  }
  if (step > 0) {
    return {bound("start", 0), bound("stop", kPastTheEnd), step};
  }
  return {bound("start", -1), bound("stop", kBeforeTheStart), step};
}

Range read_index(const Setting& part) {
  const int64_t index = to_integer("an index", part);
  return {index, index == -1 ? kPastTheEnd : index + 1};
}

bool is_ellipsis(const Setting& part) { return part.text() == "..."; }

}  // namespace

Variable index_tensor(const Variable& x, const Setting& key) {
  const auto* const list = key.get<Setting::List>();
  const Setting::List parts = list != nullptr ? *list : Setting::List{key};
  const int64_t ellipses = std::ranges::count_if(parts, is_ellipsis);
  const int64_t named =
      std::ssize(parts) - ellipses - std::ranges::count_if(parts, &Setting::is_null);
  const int64_t elided = static_cast<int64_t>(rank_of(x)) - named;
  if (elided < 0 || ellipses > 1) {
    throw bad_setting("the index", key);
  }
  Variable result = x;
  Shape dropped;
  Shape added;
  int64_t axis = 0;
  for (const Setting& part : parts) {
    if (part.is_null()) {
      added.push_back(axis - std::ssize(dropped) + std::ssize(added));
    } else if (is_ellipsis(part)) {
      axis += elided;
    } else {
      const bool is_slice = part.get<Setting::Map>() != nullptr;
      const Range range = is_slice ? read_slice(part) : read_index(part);
      if (range != Range()) {
        result = slice(result, {range.start}, {range.end}, {axis}, {range.step});
      }
      if (!is_slice) {
        dropped.push_back(axis);
      }
      ++axis;
    }
  }
  return unsqueeze(squeeze(result, dropped), added);
}

}  // namespace graftwork::keras
