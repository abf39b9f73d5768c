#include "surgery/opsets/revisions.h"

#include <algorithm>
#include <map>

namespace graftwork::opsets {

std::vector<const Revision*> revisions_of(std::string_view type, Crossing crossing) {
  static const std::multimap<std::string_view, Revision> all = [] {
    std::multimap<std::string_view, Revision> by_operator;
    for (const auto& list :
         {revisions_of_views(), revisions_of_arithmetic(), revisions_of_layers()}) {
      for (const Revision& revision : list) {
        for (const std::string_view each : revision.operators) {
          by_operator.emplace(each, revision);
        }
      }
    }
    return by_operator;
  }();
  const bool is_upgrade = crossing.to > crossing.from;
  std::vector<const Revision*> passed;
  for (auto [entry, end] = all.equal_range(type); entry != end; ++entry) {
    const Revision& revision = entry->second;
    if (crossing.passes(revision.opset) &&
        (is_upgrade ? revision.upgrade : revision.downgrade) != nullptr) {
      passed.push_back(&revision);
    }
  }
  std::ranges::sort(passed, {},
                    [&](const Revision* each) { return is_upgrade ? each->opset : -each->opset; });
  return passed;
}

}  // namespace graftwork::opsets
