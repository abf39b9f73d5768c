#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "graftwork/graph/model.h"

namespace graftwork::commands {

/// A value that a caller gives an option: from the command line, from Python or from a recipe.
/// Wherever a number, a list or a map is wanted, text in the command line's notation will do.
struct Setting {
  struct Member;  // With a std::pair, clang would need this type before it is complete.
  using List = std::vector<Setting>;
  using Map = std::vector<Member>;

  std::variant<std::monostate, bool, int64_t, uint64_t, double, std::string, List, Map, Tensor,
               std::shared_ptr<const Model>>
      value;

  /// Text that had no quotes where quotes matter, as in YAML, and so may be a number or a bool.
  bool is_plain = false;

  int line = 0;  ///< In a recipe.

  template <typename T>
  const T* get() const {
    return std::get_if<T>(&value);
  }

  bool is_null() const { return get<std::monostate>() != nullptr; }
};

struct Setting::Member {
  std::string key;
  Setting setting;
};

/// By keyword.
using Settings = Setting::Map;

}  // namespace graftwork::commands
