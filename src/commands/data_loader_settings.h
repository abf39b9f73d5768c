#pragma once

#include "commands/options/types.h"

namespace graftwork::commands {

/// The options for a script that gives samples.
class DataLoaderSettings {
 public:
  static constexpr uint64_t kMostSamples = 1'000'000;

  Options options();

  bool is_given() const { return !script_.empty() || !function_.empty(); }

  /// Runs the script, with the context's Python.
  std::vector<Sample> load(const Context& context, uint64_t limit = kMostSamples) const;

  bool operator==(const DataLoaderSettings&) const = default;

 private:
  std::string script_;
  std::string function_;
};

}  // namespace graftwork::commands
