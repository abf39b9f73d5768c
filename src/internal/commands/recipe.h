#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "internal/commands/step.h"

// The steps of a pipeline, as users write them. Nothing here opens a file.
namespace graftwork::commands {

/// Bytes of a recipe.
inline constexpr uint64_t kRecipeBytes = uint64_t{1} << 20;

/// The list of steps in a recipe's YAML, with their lines.
Setting::List parse_recipe(const std::string& text);

/// Each entry is a command line such as "cast --to fp16", or a map from a step's name to its
/// settings. If they come from a `recipe`, the paths in them are relative to its folder.
std::vector<PlannedStep> plan_steps(const Setting::List& entries, Spelling spelling,
                                    const std::filesystem::path& recipe = {});

}  // namespace graftwork::commands
