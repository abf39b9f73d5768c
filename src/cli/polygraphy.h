#pragma once

#include <functional>
#include <string>
#include <vector>

// What is left of Polygraphy's command line once each command has taken the flags that it has.
namespace graftwork::cli {

/// Throws, saying what to use instead, if the words start with a tool of Polygraphy's that we lack.
void refuse_polygraphy_tool(const std::vector<std::string>& words);

/// Rewrites what Polygraphy says in another way, and drops what goes without saying here. Throws,
/// saying what to use instead, on any other flag of Polygraphy's that the command lacks.
void translate_polygraphy_flags(std::vector<std::string>& words,
                                const std::function<bool(const std::string&)>& has_flag);

}  // namespace graftwork::cli
