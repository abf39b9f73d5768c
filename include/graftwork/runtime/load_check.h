#pragma once

#include <functional>
#include <string>
#include <vector>

#include "graftwork/runtime/options.h"

namespace graftwork {

struct LoadCheckOptions {
  RuntimeOptions runtime;  ///< Only its library counts: the check is on the CPU.

  /// Gives the model before the change. It is asked only if the changed one does not load.
  std::function<Model()> original;
};

struct LoadCheckReport {
  bool loaded = false;  ///< If not, a warning says why nothing could be checked.
  RuntimeInfo runtime;
  std::vector<std::string> emulated;  ///< As `Runner::emulated`.
  std::vector<std::string> warnings;
};

/// Has ONNX Runtime load the model's skeleton in a child process. The large weights become inputs,
/// so none is read, and they may be stripped.
///
/// Throws `CheckFailed` if the runtime refuses it or crashes, unless the runtime is missing, does
/// not know one of the operators, or does not load the original either.
LoadCheckReport check_loading(const Model& model, const LoadCheckOptions& options = {});

/// Throws what the runtime says, unless a default session on the given providers loads the
/// skeleton. Nothing is emulated or excused.
void load_as_written(const Model& model, const RuntimeOptions& runtime);

}  // namespace graftwork
