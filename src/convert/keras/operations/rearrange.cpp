// keras.ops.rearrange, whose pattern is einops's: "b (h w) c -> b c h w".

#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <map>

#include "convert/keras/operations/operation.h"

namespace graftwork::keras {
namespace {

using Group = std::vector<std::string>;

std::vector<Group> groups_in(std::string_view side) {
  std::vector<Group> groups;
  bool is_open = false;
  const std::string spaced = absl::StrReplaceAll(side, {{"(", " ( "}, {")", " ) "}});
  for (const std::string_view word : absl::StrSplit(spaced, ' ', absl::SkipEmpty())) {
    if (!is_open) {
      groups.emplace_back();
    }
    if (word == "(" || word == ")") {
      is_open = word == "(";
    } else {
      groups.back().emplace_back(word);
    }
  }
  return groups;
}

}  // namespace

Outputs rearranged(const Operation& call) {
  const Expr x = call.tensor();
  const Setting& pattern = call.argument(1, "pattern").literal;
  const std::pair<std::string, std::string> sides = absl::StrSplit(pattern.text(), "->");
  const std::vector<Group> given = groups_in(sides.first);
  require_rank(x, std::ssize(given));
  Group names;
  Exprs sizes;
  for (size_t axis = 0; axis < given.size(); ++axis) {
    Expr rest = size_of(x, static_cast<int64_t>(axis));
    for (const std::string& name : given[axis]) {
      rest = rest / static_cast<double>(std::max<int64_t>(call.integer(name, 1), 1));
    }
    for (const std::string& name : given[axis]) {
      names.push_back(name);
      sizes.push_back(call.has(name) ? x.ints({call.integer(name)}) : rest);
    }
  }
  Integers order;
  Exprs merged = {x.ints({})};
  for (const Group& group : groups_in(sides.second)) {
    Expr& size = merged.emplace_back(x.ints({1}));
    for (const std::string& name : group) {
      order.push_back(std::ranges::find(names, name) - names.begin());
      size = order.back() < std::ssize(sizes) ? size * sizes[order.back()] : size;
    }
  }
  if (!std::ranges::is_permutation(order, axes_between(0, std::ssize(names)))) {
    throw bad_setting("pattern", pattern);
  }
  return reshape(transpose(reshape(x, concat(sizes)), order), concat(merged));
}

}  // namespace graftwork::keras
