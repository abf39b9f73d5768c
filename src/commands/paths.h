#pragma once

#include <string>
#include <string_view>

#include "internal/commands/option.h"

// Mistakes in naming files, which are refused before any work.
namespace graftwork::commands {

/// Throws if two options would write one path, or one would replace a stream or what another reads.
void require_separate_paths(const Options& options);

/// Throws if `path` has the extension of another kind of file than `own`. Other tools pick their
/// reader by it, and the file that is there now is likely an input.
void require_fitting_extension(const std::string& path, std::string_view own);

}  // namespace graftwork::commands
