#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace graftwork {

/// A pattern for names: an exact name, a glob in which `*` and `?` are the only special characters,
/// or "re:" and a regular expression that must match from the start of the name.
class NamePattern {
 public:
  /// Throws on a malformed regular expression.
  explicit NamePattern(std::string text);

  bool matches(std::string_view name) const;
  const std::string& text() const { return text_; }

 private:
  struct Expression;

  std::string text_;
  std::shared_ptr<const Expression> expression_;
};

/// Selects names by patterns, and notes which patterns were of no use, as those are often typos.
class NameFilter {
 public:
  /// With no `include` patterns, every name is included. `exclude` wins.
  NameFilter(const std::vector<std::string>& include, const std::vector<std::string>& exclude);

  bool selects(std::string_view name) { return selects(name, name); }

  /// For something with two names, either of which a pattern may match.
  bool selects(std::string_view name, std::string_view alias);

  /// The patterns that matched no name given to `selects` so far.
  std::vector<std::string> unmatched_patterns() const;

 private:
  struct Rule {
    NamePattern pattern;
    bool includes = false;
    bool matched = false;
  };

  std::vector<Rule> rules_;
  bool includes_all_;
};

}  // namespace graftwork
