#pragma once

#include "calibration/stages.h"

namespace graftwork::calibration {

/// Counts units of work, and reports them.
class Steps {
 public:
  Steps(const Execution& execution, const char* activity, double total)
      : execution_(&execution), activity_(activity), total_(total) {}

  void advance(double amount);

 private:
  const Execution* execution_;
  const char* activity_;
  double total_;
  double done_ = 0;
};

/// A model whose layers have each been pruned, and can be switched between the two.
struct Trial {
  const Model* model;
  const std::vector<Layer>* layers;
  const std::vector<Stage>* stages;
  std::vector<Value*> outputs;
  std::vector<Tensor> pruned;
  std::vector<double> multiply_adds;
  RuntimeOptions runtime;
  Execution execution;
};

struct Budget {
  std::vector<bool> is_dense;
  double error = 0;
};

/// Ranks the layers on `probe`, by the squared error that each causes alone for a multiply-add that
/// it saves. Then finds by bisection how many of the worst must be dense for the error on
/// `held_out` to be within `limit`, tries a few of those again, and leaves the model so.
Budget keep_within(double limit, const Trial& trial, const Batch& probe,
                   std::span<const Batch> held_out);

}  // namespace graftwork::calibration
