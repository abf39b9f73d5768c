#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "graftwork/jobs/run.h"
#include "graftwork/runtime/verify_results.h"
#include "internal/commands/command.h"

namespace graftwork::commands {

/// What a step knows of the command or the pipeline that it runs in.
struct StepContext : Context {
  RuntimeOptions runtime;
  InputOptions inputs;  ///< For a step that runs the model to find types.
  bool is_checkpoint = false;
  bool verifies = false;
  std::string output;  ///< Empty if the result stays in memory.

  /// Unless it is null, a step may guess what it would have to read the weights for, and add a
  /// function that tells whether it was right. If one was not, all steps are applied again.
  std::vector<std::function<bool()>>* guesses = nullptr;

  /// Where files are by default that describe the model. None unless the step gets that model
  /// straight from its file.
  std::optional<std::filesystem::path> model_folder;
};

/// Changes a model or a checkpoint lazily. It neither loads nor saves it, so steps chain into one
/// pass over the weights.
class Step {
 public:
  Step() = default;
  virtual ~Step() = default;
  Step(const Step&) = delete;
  Step& operator=(const Step&) = delete;

  /// Its own, bound to its members. Its `StepTraits` bring those for loading, saving and verifying.
  virtual Options options() { return {}; }

  /// Checks the options against each other, and reads the files that they name. Every step is
  /// prepared before the first is applied.
  virtual void prepare(const StepContext& /*context*/) {}

  /// Gets the step after it in a pipeline, once both are prepared, and may leave its work to that.
  virtual void look_ahead(Step& /*next*/) {}

  // Override those that the traits promise.
  virtual Report apply(Model& model, const StepContext& context);
  virtual Report apply_to_checkpoint(CheckpointJob& job, const StepContext& context);

  /// Adds to a checkpoint's report what is known only once it has been written.
  virtual void report_on_written(const CheckpointOutput& /*output*/, const StepContext& /*context*/,
                                 Report& /*report*/) {}

  /// The same for a model, which may also have stayed in memory.
  virtual void report_on_saved(const StepContext& /*context*/, Report& /*report*/) {}

  /// Whether it may use `StepContext::inputs`, with the options that it has.
  virtual bool uses_inputs() const { return false; }

  /// Whether those options make the load check needless.
  virtual bool skips_load_check() const { return false; }

  /// Throws `CheckFailed` unless the two agree.
  virtual VerifyReport verify(const Model& original, const Model& result,
                              const VerifyOptions& options) const {
    return verify_results(original, result, options);
  }

  /// A second output is written once the result has passed its checks, just before that is put in
  /// place.
  virtual bool has_other_outputs() const { return false; }
  virtual void save_other_outputs(const StepContext& /*context*/, Report& /*report*/) {}
};

/// A step with its options.
struct PlannedStep {
  explicit PlannedStep(const Description& of)
      : description(&of), step(of.make_step()), options(step->options()) {}

  const Description* description;
  std::unique_ptr<Step> step;
  Options options;

  // For errors:
  size_t number = 0;  ///< In a pipeline, from 1.
  std::filesystem::path recipe;
  int line = 0;

  const StepTraits& traits() const { return description->traits; }

  /// " (step 2, cast)", to end a message with; empty outside a pipeline.
  std::string label() const;

  /// Calls `work`. An error from it then names the step, and its options as the caller does.
  void attempt(Spelling spelling, const std::function<void()>& work) const;
};

}  // namespace graftwork::commands
