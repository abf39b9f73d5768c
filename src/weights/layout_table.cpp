#include "weights/layout_table.h"

#include <absl/strings/str_split.h>

#include <algorithm>
#include <array>
#include <span>

#include "internal/formats/safetensors/names.h"

namespace graftwork::weights {
namespace {

constexpr const char* kLayoutText =
#include "weights/checkpoint_layouts.txt.inc"
    ;

// In the order of `Layout`.
constexpr std::array<std::string_view, 10> kLayoutWords = {
    "linear", "linear_t", "conv", "conv_t", "stack", "stack_t", "table", "head", "router", "other"};

// Longer than any ending in the table.
constexpr size_t kLongestEnding = 256;

LayoutSet layouts_of_rank(size_t rank) {
  using enum Layout;
  if (rank == 2) {
    return set_of(Linear, TransposedLinear, Table, Head, Router, Unknown);
  }
  const LayoutSet convolutions = set_of(Convolution, TransposedConvolution, Head, Unknown);
  return rank == 3 ? convolutions | set_of(Stack, TransposedStack) : convolutions;
}

/// "^.layers.#.mlp.up" for "layers.3.mlp.up.weight", and "^.experts.:up" for "experts.up".
std::string in_table_notation(const std::string& name) {
  const std::vector<std::string_view> components = components_of(name);
  std::string text = "^";
  for (const std::string_view component : std::span(components).first(components.size() - 1)) {
    text.append(".").append(is_number(component) ? "#" : component);
  }
  return components.back() == "weight" ? text : text.append(".:").append(components.back());
}

}  // namespace

LayoutTable::LayoutTable() {
  for (const std::string_view line : absl::StrSplit(kLayoutText, '\n', absl::SkipEmpty())) {
    const std::vector<std::string_view> words = absl::StrSplit(line, ' ', absl::SkipEmpty());
    if (line.starts_with(' ')) {
      const auto layout =
          static_cast<Layout>(std::ranges::find(kLayoutWords, words[0]) - kLayoutWords.begin());
      for (const std::string_view ending : std::span(words).subspan(1)) {
        entries_.push_back({ending, static_cast<uint32_t>(architecture_count_ - 1), layout});
      }
    } else if (!line.starts_with('#')) {
      for (const std::string_view type : words) {
        architectures_.emplace(type, architecture_count_);
      }
      ++architecture_count_;
    }
  }
  std::ranges::sort(entries_, {}, &Entry::ending);
}

std::optional<size_t> LayoutTable::find_architecture(std::string_view type) const {
  const auto found = architectures_.find(type);
  return found == architectures_.end() ? std::nullopt : std::optional(found->second);
}

std::vector<std::string_view> LayoutTable::spared_endings_of(size_t architecture) const {
  std::vector<std::string_view> endings;
  for (const Entry& entry : entries_) {
    if (entry.architecture == architecture &&
        (set_of(entry.layout) & set_of(Layout::Head, Layout::Router, Layout::Unknown)) != 0) {
      endings.push_back(entry.ending);
    }
  }
  return endings;
}

const std::vector<LayoutSet>& LayoutTable::look_up(const std::string& name, size_t rank) {
  const std::string text = in_table_notation(name);
  std::vector<std::span<const Entry>> matches;  // The longest ending first.
  for (size_t start = text.size() - std::min(text.size(), kLongestEnding); start < text.size();
       ++start) {
    if (start == 0 || text[start - 1] == '.') {
      const std::string_view ending = std::string_view(text).substr(start);
      const auto [first, last] = std::ranges::equal_range(entries_, ending, {}, &Entry::ending);
      if (first != last) {
        matches.emplace_back(first, last);
      }
    }
  }
  const LayoutSet allowed = layouts_of_rank(rank);
  const std::string_view longest = matches.empty() ? "" : matches.front().front().ending;
  const auto [answer, is_new] = answers_.try_emplace({longest, allowed}, architecture_count_);
  if (is_new) {
    for (const std::span<const Entry> match : matches) {
      const std::vector<LayoutSet> by_longer = answer->second;
      for (const Entry& entry : match) {
        if (by_longer[entry.architecture] == 0) {
          answer->second[entry.architecture] |= set_of(entry.layout) & allowed;
        }
      }
    }
  }
  return answer->second;
}

}  // namespace graftwork::weights
