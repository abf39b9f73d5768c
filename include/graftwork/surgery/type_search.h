#pragma once

#include "graftwork/runtime/inputs.h"
#include "graftwork/runtime/options.h"

namespace graftwork {

/// A new input or output needs a type and a rank. Where inference finds none, the model is run
/// once.
struct TypeSearch {
  RuntimeOptions runtime;
  InputOptions inputs;

  /// Runs the model in any case, and takes the sizes of that run for fixed.
  bool always_run = false;
};

}  // namespace graftwork
