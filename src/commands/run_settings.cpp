#include "commands/run_settings.h"

#include <fmt/format.h>

#include <algorithm>

namespace graftwork::commands {

Option always_run_option(bool* target) {
  return option::flag("--force-fallback-shape-inference",
                      "Take the types and sizes of new inputs and outputs from a run", target);
}

Option RunSettings::verify_option() {
  return option::flag(
      "--verify", "Run the input and the output, and write nothing unless they agree", &verifies);
}

Option RunSettings::library_option() {
  return option::path(
      "--onnxruntime-lib",
      "The ONNX Runtime to load (default: $GRAFTWORK_ONNXRUNTIME_LIB, or the one built with)",
      &library_, PathRole::Read);
}

Options RunSettings::runtime_options() {
  return {
      library_option(),
      option::names("--providers,--execution-providers", "Such as cuda or tensorrt (default: cpu)",
                    &providers_),
      option::properties("--provider-options", "Options of the first provider", &provider_options_),
      option::path("--provider-lib", "A provider that is a plugin of ONNX Runtime",
                   &provider_library_, PathRole::Read)};
}

Options RunSettings::input_options() { return concatenated(sample_options(), tolerance_options()); }

Options RunSettings::sample_options() {
  const Options own = {
      option::shapes("--input-shapes,--model-input-shapes,--model-inputs",
                     "The shapes of random inputs", &input_shapes),
      option::ranges("--val-range", "The range of random inputs (default: [0,1])", &ranges_),
      option::number("--seed", "The seed of random inputs (default: 1)", &seed_),
      option::number("--iterations,--iters", "How many sets of inputs to run (default: 1)",
                     &iterations_),
      option::samples("--load-inputs,--load-input-data",
                      "Inputs from .npz files, or Polygraphy's JSON files or folders", &supplied_)};
  return concatenated(own, loader_.options());
}

Options RunSettings::tolerance_options() {
  return {
      option::tolerances("--atol,--abs-tol", "The absolute error to allow", &tolerances_.absolute),
      option::tolerances("--rtol,--rel-tol", "The relative error to allow", &tolerances_.relative),
      option::statistics("--check-error-stat",
                         "Hold elemwise, max, mean, median or quantile of the errors to those",
                         &tolerances_.statistics),
      option::tolerances("--error-quantile", "Which quantile, from 0 to 1 (default: 0.99)",
                         &tolerances_.quantiles),
      option::flag("--infinities-compare-equal", "Let equal infinities match under a statistic too",
                   &tolerances_.infinities_are_equal)};
}

Options RunSettings::tensorflow_options() {
  return {option::path("--tensorflow-lib",
                       "The TensorFlow to load (default: $GRAFTWORK_TENSORFLOW_LIB, or Python's)",
                       &tensorflow_library_, PathRole::Read),
          option::real("--gpu-memory-fraction",
                       "How much of a GPU's memory TensorFlow may take (default: 0.9)",
                       &gpu_memory_fraction_),
          option::flag("--allow-growth", "Let TensorFlow take GPU memory as it needs it",
                       &allows_growth_),
          option::flag("--xla", "Let TensorFlow compile with XLA", &uses_xla_)};
}

RuntimeOptions RunSettings::runtime(const Context& context) const {
  TensorFlowOptions tensorflow = {
      .library = tensorflow_library_, .allow_growth = allows_growth_, .xla = uses_xla_};
  tensorflow.gpu_memory_fraction = gpu_memory_fraction_.value_or(tensorflow.gpu_memory_fraction);
  if (tensorflow.gpu_memory_fraction == 0 || tensorflow.gpu_memory_fraction > 1) {
    throw misuse("the option `gpu_memory_fraction` takes a number over 0, up to 1");
  }
  const auto count_run = [show = context.on_progress, runs = std::make_shared<uint64_t>()] {
    show({.activity = "running", .done = ++*runs, .counts_bytes = false});
  };
  return {.library = library_,
          .providers = providers_,
          .threads = context.execution().threads,
          .tensorflow = tensorflow,
          .before_run = count_run,
          .provider_library = provider_library_,
          .provider_options = provider_options_};
}

InputOptions RunSettings::inputs(const Context& context) const {
  constexpr uint64_t kMost = DataLoaderSettings::kMostSamples;
  if (iterations_ == 0 || iterations_ > kMost) {
    throw misuse(fmt::format("the option `iterations` takes 1 to {}", kMost));
  }
  if (has_script() && !supplied_.empty()) {
    throw misuse("the option `load_inputs` and the option `data_loader_script` both give inputs");
  }
  return {.shapes = fixed_shapes(input_shapes),
          .ranges = ranges_,
          .seed = seed_.value_or(InputOptions().seed),
          .iterations = iterations_.value_or(0),
          .supplied = has_script() ? loader_.load(context, iterations_.value_or(kMost))
                                   : supplied_.load(load_samples)};
}

const Tolerances& RunSettings::tolerances() const {
  const auto is_quantile = [](const auto& entry) {
    return entry.second == ErrorStatistic::Quantile;
  };
  for (const auto& [name, share] : tolerances_.quantiles) {
    if (share > 1 || std::ranges::none_of(tolerances_.statistics, is_quantile)) {
      throw misuse(
          "the option `error_quantile` takes 0 to 1, and needs the option "
          "`check_error_stat=quantile`");
    }
  }
  return tolerances_;
}

VerifyOptions RunSettings::for_verifying(const Context& context,
                                         bool inputs_have_another_use) const {
  if (!verifies && (!tolerances_.absolute.empty() || !tolerances_.relative.empty())) {
    throw misuse("the option `atol` and the option `rtol` need the option `verify`");
  }
  if (!verifies && (!tolerances().statistics.empty() || tolerances_.infinities_are_equal)) {
    throw misuse("the option `check_error_stat` and its kin need the option `verify`");
  }
  const bool describes_inputs = !input_shapes.empty() || !ranges_.empty() || !supplied_.empty() ||
                                has_script() || iterations_ || seed_;
  if (!verifies && describes_inputs && !inputs_have_another_use) {
    throw misuse(
        "the option `input_shapes` and the other options for a run's inputs need the option "
        "`verify`; the option `override_input_shapes` changes a model's shapes");
  }
  return {runtime(context), inputs(context), tolerances()};
}

}  // namespace graftwork::commands
