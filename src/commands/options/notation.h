#pragma once

#include <optional>
#include <string>
#include <vector>

#include "commands/options/types.h"

// Reads a setting as one type or another. It may have that type, or be text in the command line's
// notation, which is Polygraphy's. Each function gives nothing if the setting is neither.
namespace graftwork::commands {

std::optional<bool> as_flag(const Setting& setting);
std::optional<uint64_t> as_count(const Setting& setting);
std::optional<double> as_real(const Setting& setting);

/// Text as it is, and a number as its digits.
std::optional<std::string> as_text(const Setting& setting);

/// The items of a list, or of "[a, b]".
std::optional<Setting::List> as_list(const Setting& setting);

std::optional<std::vector<Dimension>> as_shape(const Setting& setting);
std::optional<ValueRange> as_range(const Setting& setting);
std::optional<AttributeValue> as_attribute(const Setting& setting);

/// The items of a list, or else the setting itself.
Setting::List one_or_many(const Setting& setting);

/// The entries of a map, or of words that are split at their last ':' or their first '='. A value
/// with no name is under "".
Setting::Map named_values(const Setting& setting, char separator);

/// For an error.
std::string describe_setting(const Setting& setting);

}  // namespace graftwork::commands
