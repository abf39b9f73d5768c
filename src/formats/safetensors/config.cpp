#include <absl/strings/ascii.h>

#include <algorithm>
#include <utility>

#include "internal/formats/safetensors/config_json.h"

namespace graftwork {

ModelConfig::ModelConfig(std::string text) {
  PythonJson json = parse_python_json(text);
  document_ = std::make_shared<Document>(Document{std::move(text), std::move(json)});
}

const std::string& ModelConfig::text() const { return document_->text; }

std::string ModelConfig::strict_text() const { return zero_non_finite(text()); }

ModelConfig with_json(const ModelConfig& config, PythonJson json) {
  if (json == json_of(config)) {
    return config;
  }
  // An ASCII file reads the same under any locale, and so stays one.
  const std::string& old = config.text();
  const bool is_ascii = std::ranges::all_of(old, absl::ascii_isascii);
  return ModelConfig(dump_python_json(std::move(json), is_ascii) + old.substr(old.rfind('}') + 1));
}

}  // namespace graftwork
