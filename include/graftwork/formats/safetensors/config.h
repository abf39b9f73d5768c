#pragma once

#include <memory>
#include <string>

namespace graftwork {

/// A config.json, which is immutable and cheap to copy. Python's `NaN` and `Infinity`, which real
/// configs have, are allowed.
class ModelConfig {
 public:
  struct Document;

  /// Throws unless `text` is a JSON object.
  explicit ModelConfig(std::string text);

  const std::string& text() const;

  /// The text with `NaN` and `Infinity` as 0, for a JSON parser.
  std::string strict_text() const;

  /// For the library's own use.
  const Document& document() const { return *document_; }

 private:
  std::shared_ptr<const Document> document_;
};

}  // namespace graftwork
