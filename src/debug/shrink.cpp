#include "debug/shrink.h"

#include <algorithm>

namespace graftwork::debug {
namespace {

enum class End : uint8_t { First, Last };

void keep_one_end(End end, Places& failing, const Trial& trial) {
  const Places all = failing;
  for (size_t passes = 0, fails = all.size(); fails - passes > 1;) {
    const size_t middle = passes + (fails - passes) / 2;
    const auto kept =
        end == End::First ? std::span(all).first(middle) : std::span(all).last(middle);
    if (std::optional<Places> smaller = trial({kept.begin(), kept.end()})) {
      failing = std::move(*smaller);
      fails = middle;
    } else {
      passes = middle;
    }
  }
}

/// From the last run to the first, since a node may be free to go only once its users have gone.
/// Returns whether any went.
bool remove_runs(size_t length, Places& failing, const Trial& trial) {
  const size_t before = failing.size();
  for (size_t stop = failing.size(); stop > 0;) {
    const size_t start = stop - std::min(stop, length);
    const size_t first_gone = failing[start];
    Places rest = failing;
    rest.erase(rest.begin() + static_cast<std::ptrdiff_t>(start),
               rest.begin() + static_cast<std::ptrdiff_t>(stop));
    failing = trial(std::move(rest)).value_or(failing);
    stop = std::ranges::lower_bound(failing, first_gone) - failing.begin();
  }
  return failing.size() < before;
}

}  // namespace

void shrink_by_bisecting(Places failing, const Trial& trial) {
  keep_one_end(End::First, failing, trial);
  // Most often that node is the fault, with no other.
  failing = trial({failing.back()}).value_or(failing);
  keep_one_end(End::Last, failing, trial);
  for (size_t length = failing.size() / 2; length > 1; length /= 2) {
    remove_runs(length, failing, trial);
  }
  shrink_node_by_node(std::move(failing), trial);
}

void shrink_node_by_node(Places failing, const Trial& trial) {
  while (remove_runs(1, failing, trial)) {
  }
}

}  // namespace graftwork::debug
