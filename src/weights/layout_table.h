#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace graftwork::weights {

/// What a checkpoint's tensor is, and so which axis its layer sums over.
enum class Layout : uint8_t {
  Linear,                 ///< [out, in]
  TransposedLinear,       ///< [in, out], as GPT-2's Conv1D
  Convolution,            ///< [out, in, kernel...]
  TransposedConvolution,  ///< [in, out, kernel...]
  Stack,                  ///< [experts, out, in]
  TransposedStack,        ///< [experts, in, out]
  Table,
  Head,
  Router,
  Unknown,
};

/// A set of layouts, with a bit for each.
using LayoutSet = unsigned;

template <typename... Layouts>
constexpr LayoutSet set_of(Layouts... layouts) {
  return ((1U << static_cast<unsigned>(layouts)) | ...);
}

/// checkpoint_layouts.txt, which numbers the architectures in its order. Not thread-safe.
class LayoutTable {
 public:
  LayoutTable();

  size_t architecture_count() const { return architecture_count_; }

  /// By the `model_type` of transformers or the `_class_name` of diffusers.
  std::optional<size_t> find_architecture(std::string_view type) const;

  /// Those of its heads, its routers and what it does not know, in the table's notation.
  std::vector<std::string_view> spared_endings_of(size_t architecture) const;

  /// For each architecture, what it has under that name and rank. Valid as long as the table.
  const std::vector<LayoutSet>& look_up(const std::string& name, size_t rank);

 private:
  struct Entry {
    std::string_view ending;
    uint32_t architecture = 0;
    Layout layout = Layout::Unknown;
  };

  size_t architecture_count_ = 0;
  std::map<std::string_view, size_t> architectures_;
  std::vector<Entry> entries_;  ///< Sorted by ending.

  /// By the longest ending that is in the table, and the layouts that the rank allows.
  std::map<std::pair<std::string_view, LayoutSet>, std::vector<LayoutSet>> answers_;
};

}  // namespace graftwork::weights
