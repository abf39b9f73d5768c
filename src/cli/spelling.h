#pragma once

#include <string>

namespace graftwork::cli {

/// The library writes "the option `input_shapes`", and this makes "--input-shapes" of it.
inline std::string with_flags(std::string text) {
  const std::string start = "the option `";
  for (size_t at = text.find(start); at != std::string::npos; at = text.find(start, at)) {
    text.replace(at, start.size(), "--");
    for (; at < text.size() && text[at] != '`'; ++at) {
      text[at] = text[at] == '_' ? '-' : text[at];
      text[at] = text[at] == '=' ? ' ' : text[at];
    }
    text.erase(at, 1);
  }
  return text;
}

}  // namespace graftwork::cli
