#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace graftwork {

/// A config.json, edited as text so that the members not touched stay byte for byte. Python's
/// `NaN` and `Infinity`, which real configs have, are allowed.
class ModelConfig {
 public:
  /// Throws unless `text` is a JSON object.
  explicit ModelConfig(std::string text);

  const std::string& text() const { return text_; }

  /// The text with `NaN` and `Infinity` as 0, for a JSON parser.
  const std::string& strict_text() const { return strict_; }

  /// A top-level member's value as JSON text, with `NaN` and `Infinity` read as 0.
  std::optional<std::string> find(std::string_view key) const;

  /// Replaces a top-level member's value with JSON text, or adds the member at the end.
  void set(std::string_view key, std::string_view value);

  void erase(std::string_view key);

  /// Hands a top-level member to `edit` if it is an object.
  void edit_object(std::string_view key, const std::function<void(ModelConfig&)>& edit);

 private:
  /// Offsets into the text.
  struct Member {
    std::string key;
    size_t begin = 0;
    size_t value_begin = 0;
    size_t end = 0;
  };

  void scan();
  void replace(size_t begin, size_t end, std::string_view with);

  std::string text_;
  std::string strict_;  ///< The text as strict JSON, with every offset the same.
  std::vector<Member> members_;
};

}  // namespace graftwork
