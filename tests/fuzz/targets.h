#pragma once

#include <filesystem>
#include <map>
#include <string>

namespace graftwork::fuzz {

struct Folders {
  std::filesystem::path scratch;  ///< For the files that an input stands for.
  std::filesystem::path weights;  ///< Of the seeds of the target "keras".
};

/// Reads the input as a command would. It may throw `Error`; anything else is a fault.
using Target = void (*)(const std::string& input, const Folders& folders);

const std::map<std::string, Target>& targets();

}  // namespace graftwork::fuzz
