#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace graftwork::keras {

/// A result of one of a layer's calls, within the same model.
struct TensorName {
  /// For `output`: a Sequential model hands on whatever a layer gives.
  static constexpr int64_t kEveryOutput = -1;

  std::string layer;
  int64_t call = 0;
  int64_t output = 0;
};

/// A value in a layer's configuration or among the arguments of a call. Tuples and arrays are
/// lists.
struct Setting {
  struct Entry;
  using List = std::vector<Setting>;
  using Map = std::vector<Entry>;  ///< Sorted by key, which is the order that Keras flattens in.

  std::variant<std::monostate, bool, int64_t, double, std::string, List, Map, TensorName> value;

  /// The value, or null if it is not a `T`.
  template <typename T>
  const T* get() const {
    return std::get_if<T>(&value);
  }

  bool is_null() const { return value.index() == 0; }
  bool is_true() const;  ///< As in Python, 1 counts.

  /// Empty unless it is a string.
  std::string text() const;

  /// A null setting unless this is a map with that key. O(keys).
  const Setting& operator[](std::string_view key) const;

  /// Makes this a map if it is none.
  void set(const std::string& key, Setting setting);
};

struct Setting::Entry {
  std::string key;
  Setting setting;
};

/// Much as Python would print it, and cut short if it is long.
std::string format_setting(const Setting& setting);

/// The tensors in it at any depth, in order.
std::vector<TensorName> tensors_in(const Setting& setting);

}  // namespace graftwork::keras
