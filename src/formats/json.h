#pragma once

#include <nlohmann/json.hpp>
#include <string_view>

namespace graftwork {

/// Throws unless `text` is JSON with no key given twice and no absurd nesting.
void validate_json(std::string_view text);

/// As `validate_json`, and it must be an object.
void validate_json_object(std::string_view text);

/// Validates and parses. Keys come out sorted, which keeps large objects quick.
nlohmann::json parse_json_object(std::string_view text);

}  // namespace graftwork
