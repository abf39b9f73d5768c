#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "graftwork/analysis/roles.h"
#include "graftwork/base/execution.h"

namespace graftwork {

struct StripOptions {
  std::vector<std::string> exclude;  ///< Exact names of weights to keep.
  Execution execution;
};

struct StripReport {
  struct Stripped {
    TensorLabel tensor;
    bool is_two_four = false;
  };

  std::vector<Stripped> stripped;
  uint64_t already_stripped = 0;

  /// The dense constants that still have their values, largest first.
  std::vector<TensorLabel> remaining;

  /// The bytes of those, and of sparse constants and lists of floats in attributes.
  uint64_t remaining_bytes = 0;

  std::vector<std::string> warnings;

  /// The doc strings and metadata entries that went, for holding stack traces or source paths.
  uint64_t removed_notes = 0;
};

/// Drops the values of every weight, and marks it as Polygraphy does. A weight is read only to tell
/// whether it is 2:4, which for a dense one takes a few bytes. Exporters' stack traces and source
/// paths go too.
StripReport strip(Model& model, const StripOptions& options = {});

}  // namespace graftwork
