#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>

// JSON as Python's json module reads and writes it.
namespace graftwork {

/// Members keep their order, so finding one is O(members). A number that JSON or 64 bits cannot
/// hold (NaN, an infinity, a long integer) is a binary value with its text.
using PythonJson = nlohmann::ordered_json;

/// Throws unless `text` is an object, as `validate_json_object`. Linear in the text.
PythonJson parse_python_json(std::string_view text);

/// With an indent of 2. Python reads each value back as it read it before.
std::string dump_python_json(PythonJson json, bool ensure_ascii);

/// The text of one of those numbers; nothing for any other value.
std::optional<std::string> wide_number_in(const PythonJson& value);

/// The text with NaN and the infinities as zeros of the same length, for any JSON parser.
std::string zero_non_finite(std::string_view text);

}  // namespace graftwork
