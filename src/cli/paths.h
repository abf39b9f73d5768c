#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "cli/command.h"

// Mistakes in naming files, which are refused before any work.
namespace graftwork::cli {

/// Throws if two flags would write one path, or one would replace a stream or what another reads. A
/// FILE, DIR, PATH or SAMPLES is written if its flag is `-o` or starts with `--save-`; else read.
void require_separate_paths(const std::vector<Argument>& arguments);

/// Throws if `path` has the extension of another kind of file than `own`. Other tools pick their
/// reader by it, and the file that is there now is likely an input.
void require_fitting_extension(const std::string& path, std::string_view own);

}  // namespace graftwork::cli
