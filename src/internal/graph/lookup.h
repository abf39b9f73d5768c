#pragma once

#include <string>
#include <string_view>
#include <vector>

// For the names that users type.
namespace graftwork {

/// "; did you mean 'a' or 'b'?" with the candidates most like `name`; empty if none is near.
std::string suggest_names(std::string_view name, const std::vector<std::string>& candidates);

/// In a list of outputs, these two words stand for every node's outputs, as in Polygraphy.
bool marks_all(const std::vector<std::string>& names);

}  // namespace graftwork
