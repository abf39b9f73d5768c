#pragma once

#include <map>
#include <optional>
#include <string>

#include "commands/data_loader_settings.h"
#include "commands/options/types.h"
#include "graftwork/runtime/verify_results.h"

namespace graftwork::commands {

/// The options for running a model: the runtime, the inputs and the tolerances.
class RunSettings {
 public:
  bool verifies = false;

  /// A conversion takes these for the model's own, which the random inputs then follow.
  Shapes input_shapes;

  Option verify_option();
  Option library_option();
  Options runtime_options();  ///< The library and its providers.
  Options sample_options();   ///< The inputs.
  Options tolerance_options();
  Options input_options();  ///< Those two.
  Options tensorflow_options();

  RuntimeOptions runtime(const Context& context) const;

  /// Reads the files of inputs, or runs the script.
  InputOptions inputs(const Context& context) const;
  const Tolerances& tolerances() const;

  bool has_script() const { return loader_.is_given(); }

  /// For a command that runs the model only to verify it. Throws on options that would do nothing.
  VerifyOptions for_verifying(const Context& context, bool inputs_have_another_use = false) const;

 private:
  std::string library_;
  Names providers_;
  std::map<std::string, std::string> provider_options_;
  std::string provider_library_;
  std::string tensorflow_library_;
  std::optional<double> gpu_memory_fraction_;
  bool allows_growth_ = false;
  bool uses_xla_ = false;
  std::map<std::string, ValueRange> ranges_;
  std::optional<uint64_t> seed_;
  std::optional<uint64_t> iterations_;
  Samples supplied_;
  DataLoaderSettings loader_;
  Tolerances tolerances_;
};

/// For `TypeSearch::always_run`.
Option always_run_option(bool* target);

}  // namespace graftwork::commands
