#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "graftwork/formats/arrays/samples.h"

namespace graftwork {

/// A Python file with a function that takes nothing, and gives a dict of arrays for each run.
struct DataLoader {
  std::filesystem::path script;
  std::string function = "load_data";
  std::string python = "python3";
};

/// Runs the script, which is arbitrary code, in a process of its own. It stops after `limit`
/// samples. Large arrays are kept in a temporary file.
std::vector<Sample> run_data_loader(const DataLoader& loader, uint64_t limit,
                                    const Execution& execution = {});

}  // namespace graftwork
