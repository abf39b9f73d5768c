#pragma once

#include <string>
#include <vector>

#include "graftwork/runtime/verify_results.h"
#include "runtime/trials.h"

namespace graftwork {

/// The original of a changed model, as it says what that must give. Both must outlive this.
class Reference {
 public:
  Reference(const Model& original, const Model& changed, const VerifyOptions& options);

  /// The original, with the changed model's shapes for its inputs.
  const Model& model() const { return model_; }

  /// Runs whose inputs suit both models, with the outputs that the changed one must give. Throws if
  /// a dimension that only the changed model calls free is not.
  Trials run_trials() const;

  /// The original in a default session.
  Evaluator open_optimized() const;

 private:
  Evaluator open(RunnerOptions options) const;
  void vary_freed_dimensions(const Evaluator& evaluate, Trials& trials) const;

  Model model_;
  const Model* original_;
  const Model* changed_;
  const VerifyOptions* options_;
};

}  // namespace graftwork
