#pragma once

#include <functional>
#include <string>
#include <vector>

#include "graftwork/runtime/inputs.h"
#include "graftwork/runtime/runner.h"

namespace graftwork {

/// Gives a model's outputs for some inputs, or throws.
using Evaluator = std::function<Sample(const Sample&)>;

Evaluator evaluator_of(Runner runner);

struct TrialRun {
  Sample inputs;
  Sample outputs;
};

struct Trials {
  std::vector<TrialRun> runs;
  std::vector<TriedSizes> sizes;
  std::vector<std::string> warnings;

  void add(TrialRun run);
  void add_failure(const Sample& inputs, const std::string& cause);
};

/// No one set of inputs exercises every model, or even suits it. This runs several that differ in
/// their free sizes, their values and their flags, and keeps those at which the model runs. Throws
/// if there are none.
///
/// `open` loads the model. Random operators give the runs what they would give in a new session.
Trials run_trials(const Model& model, InputOptions options, const std::function<Evaluator()>& open);

}  // namespace graftwork
