#pragma once

#include <string>
#include <vector>

#include "cli/model_io.h"
#include "cli/notation.h"
#include "graftwork/runtime/load_check.h"
#include "graftwork/runtime/verify_results.h"
#include "graftwork/surgery/type_search.h"

// What the commands that run a model share.
namespace graftwork::cli {

/// The flags for the runtime, the inputs and the tolerances.
class RunFlags {
 public:
  std::vector<Argument> arguments();
  std::vector<Argument> runtime_arguments();  ///< Those of `arguments` that choose the runtime.
  Argument library_argument();
  std::vector<Argument> tensorflow_arguments();

  RuntimeOptions runtime(Console& console) const;
  InputOptions inputs(const Console& console) const;
  Tolerances tolerances() const;

  bool describes_inputs() const;

  /// For a command that gives the model these shapes, which the random inputs then follow.
  Words take_shapes() { return std::exchange(shapes_, {}); }

 private:
  std::string library_;
  std::string tensorflow_library_;
  std::string gpu_memory_fraction_;
  bool allow_growth_ = false;
  bool xla_ = false;
  Words providers_;
  Words provider_options_;
  std::string provider_library_;
  Words shapes_;
  Words ranges_;
  Words input_files_;
  Words absolute_;
  Words relative_;
  uint64_t seed_ = 1;
  uint64_t iterations_ = kNotGiven;
};

/// The samples of each file in turn.
std::vector<Sample> load_sample_files(const Words& paths, const Console& console);

/// --no-load-check, for a command that changes types or makes new operators.
class LoadCheckFlag {
 public:
  Argument argument();
  void run(const Model& result, const LoadCheckOptions& options, Report& report) const;

 private:
  bool is_off_ = false;
};

/// --verify, and the flags for its runs.
struct VerifyFlags {
  RunFlags run;
  bool is_asked = false;
  bool inputs_have_another_use = false;

  std::vector<Argument> arguments();

  /// What a written model must pass; nothing without --verify. It adds to `report`.
  Check make_check(const Model& original, Console& console, Report& report) const;

  using Verifier = std::function<VerifyReport(const Model& written, const VerifyOptions&)>;
  Check make_check(Verifier verifier, Console& console, Report& report) const;
};

/// A command that should keep a model's results, and so has --verify.
class VerifiedCommand : public WritingCommand {
 public:
  using WritingCommand::WritingCommand;

  std::vector<Argument> arguments() override;

 protected:
  bool verifies() const { return verify_.is_asked; }
  VerifyFlags& verify_flags() { return verify_; }
  Argument fallback_argument();
  TypeSearch type_search() const;

  /// Throws if ONNX Runtime cannot load the result. It leaves that to --verify, if that is asked.
  void check_loading(const Model& result, Report& report);

 private:
  /// Whether it makes new inputs or outputs, whose types may have to come from a run.
  virtual bool may_run_for_types() const { return false; }

  Check make_check(const Model& original, Report& report) override;

  VerifyFlags verify_;
  LoadCheckFlag load_check_;
  bool always_run_ = false;
};

}  // namespace graftwork::cli
