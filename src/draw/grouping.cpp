#include "draw/grouping.h"

#include <algorithm>
#include <set>
#include <unordered_map>
#include <unordered_set>

namespace graftwork::drawing {
namespace {

// To keep the work linear. A search that goes further counts as having found a cycle.
constexpr size_t kLongestSearch = 2000;

/// Each item after its sources, but for the edges that close a loop.
std::vector<size_t> sources_first(const Sources& sources) {
  std::vector<size_t> order;
  std::vector<bool> is_seen(sources.size());
  std::vector<std::pair<size_t, size_t>> path;  // Items, and how many sources each has visited.
  const auto enter = [&](size_t item) {
    if (!is_seen[item]) {
      is_seen[item] = true;
      path.emplace_back(item, 0);
    }
  };
  for (size_t first = 0; first < sources.size(); ++first) {
    for (enter(first); !path.empty();) {
      const size_t item = path.back().first;
      if (const size_t next = path.back().second++; next < sources[item].size()) {
        enter(sources[item][next]);
      } else {
        order.push_back(item);
        path.pop_back();
      }
    }
  }
  return order;
}

bool leads_to_any(size_t start, const std::set<size_t>& goals,
                  const std::vector<std::set<size_t>>& users) {
  std::vector<size_t> pending = {start};
  std::unordered_set<size_t> seen;
  for (size_t steps = 0; !goals.empty() && !pending.empty();) {
    const size_t group = pending.back();
    pending.pop_back();
    for (const size_t user : users[group]) {
      if (goals.contains(user) || ++steps > kLongestSearch) {
        return true;
      }
      if (seen.insert(user).second) {
        pending.push_back(user);
      }
    }
  }
  return false;
}

}  // namespace

Grouping group_without_cycles(const Sources& sources, const std::vector<size_t>& keys) {
  Grouping result = {.group_of = std::vector(sources.size(), kAlone)};
  std::vector<std::set<size_t>> users;
  std::unordered_map<size_t, size_t> latest;
  for (const size_t item : sources_first(sources)) {
    std::set<size_t> read;
    for (const size_t source : sources[item]) {
      read.insert(result.group_of[source]);
    }
    read.erase(kAlone);
    const auto earlier = keys[item] != kAlone ? latest.find(keys[item]) : latest.end();
    size_t group = users.size();
    if (earlier != latest.end()) {
      std::set<size_t> new_sources = read;
      std::erase_if(new_sources, [&](size_t each) {
        return each == earlier->second || users[each].contains(earlier->second);
      });
      group = leads_to_any(earlier->second, new_sources, users) ? group : earlier->second;
    }
    users.resize(std::max(users.size(), group + 1));
    result.sources.resize(users.size());
    result.group_of[item] = latest[keys[item]] = group;
    for (const size_t source : read) {
      if (source != group && users[source].insert(group).second) {
        result.sources[group].push_back(source);
      }
    }
  }
  return result;
}

}  // namespace graftwork::drawing
