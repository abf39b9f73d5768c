#include "cli/running.h"

#include <fmt/format.h>

#include "cli/verdicts.h"
#include "graftwork/graph/copy.h"
#include "graftwork/runtime/verify_results.h"

namespace graftwork::cli {
namespace {

constexpr uint64_t kMostIterations = 1'000'000;

}  // namespace

Argument RunFlags::library_argument() {
  return {"--onnxruntime-lib", "FILE",
          "The ONNX Runtime to load (default: $GRAFTWORK_ONNXRUNTIME_LIB, or the one built with)",
          &library_};
}

std::vector<Argument> RunFlags::runtime_arguments() {
  return {library_argument(),
          {"--providers,--execution-providers", "NAME", "Such as cuda or tensorrt (default: cpu)",
           &providers_},
          {"--provider-options", "KEY=VALUE", "Options of the first provider", &provider_options_},
          {"--provider-lib", "FILE", "A provider that is a plugin of ONNX Runtime",
           &provider_library_}};
}

std::vector<Argument> RunFlags::arguments() {
  const std::vector<Argument> own = {
      {"--input-shapes,--model-input-shapes,--model-inputs", "NAME:[SIZE,...]",
       "The shapes of random inputs", &shapes_},
      {"--val-range", "[NAME:][LOW,HIGH]", "The range of random inputs (default: [0,1])", &ranges_},
      {"--seed", "N", "The seed of random inputs (default: 1)", &seed_},
      {"--iterations,--iters", "N", "How many sets of inputs to run (default: 1)", &iterations_},
      {"--load-inputs,--load-input-data", "FILE", "Inputs from .npz files or Polygraphy's JSON",
       &input_files_},
      {"--atol,--abs-tol", "[NAME:]BOUND", "The absolute error to allow", &absolute_},
      {"--rtol,--rel-tol", "[NAME:]BOUND", "The relative error to allow", &relative_}};
  return concatenated(runtime_arguments(), own);
}

std::vector<Argument> RunFlags::tensorflow_arguments() {
  return {{"--tensorflow-lib", "FILE",
           "The TensorFlow to load (default: $GRAFTWORK_TENSORFLOW_LIB, or Python's)",
           &tensorflow_library_},
          {"--gpu-memory-fraction", "SHARE",
           "How much of a GPU's memory TensorFlow may take (default: 0.9)", &gpu_memory_fraction_},
          {"--allow-growth", "", "Let TensorFlow take GPU memory as it needs it", &allow_growth_},
          {"--xla", "", "Let TensorFlow compile with XLA", &xla_}};
}

RuntimeOptions RunFlags::runtime(Console& console) const {
  TensorFlowOptions tensorflow = {
      .library = tensorflow_library_, .allow_growth = allow_growth_, .xla = xla_};
  if (!gpu_memory_fraction_.empty()) {
    tensorflow.gpu_memory_fraction = to_number<double>(gpu_memory_fraction_).value_or(0);
  }
  if (!(tensorflow.gpu_memory_fraction > 0 && tensorflow.gpu_memory_fraction <= 1)) {
    throw Error(ErrorCode::InvalidArgument, "--gpu-memory-fraction takes a number over 0, up to 1");
  }
  const Execution execution = console.execution();
  const auto count_run = [execution, runs = std::make_shared<uint64_t>()] {
    execution.on_progress({.activity = "running", .done = ++*runs, .counts_bytes = false});
  };
  RuntimeOptions options = {library_,   providers_, execution.threads,
                            tensorflow, count_run,  provider_library_};
  for (const std::string& word : provider_options_) {
    const size_t sign = word.find('=');
    if (sign == std::string::npos) {
      throw Error(ErrorCode::InvalidArgument, fmt::format("expected KEY=VALUE, not '{}'", word));
    }
    options.provider_options[word.substr(0, sign)] = word.substr(sign + 1);
  }
  return options;
}

InputOptions RunFlags::inputs(const Console& console) const {
  if (iterations_ != kNotGiven && (iterations_ == 0 || iterations_ > kMostIterations)) {
    throw Error(ErrorCode::InvalidArgument,
                fmt::format("--iterations takes 1 to {}", kMostIterations));
  }
  return {.shapes = parse_fixed_shapes(shapes_),
          .ranges = parse_ranges(ranges_),
          .seed = seed_,
          .iterations = iterations_ == kNotGiven ? 0 : iterations_,
          .supplied = load_sample_files(input_files_, console)};
}

bool RunFlags::describes_inputs() const {
  return !shapes_.empty() || !ranges_.empty() || !input_files_.empty() ||
         iterations_ != kNotGiven || seed_ != RunFlags().seed_;
}

Tolerances RunFlags::tolerances() const {
  return {.absolute = parse_tolerances(absolute_), .relative = parse_tolerances(relative_)};
}

std::vector<Sample> load_sample_files(const Words& paths, const Console& console) {
  std::vector<Sample> samples;
  for (const std::string& path : paths) {
    const std::vector<Sample>* const held = console.held_samples(path);
    samples = concatenated(std::move(samples), held != nullptr ? *held : load_samples(path));
  }
  return samples;
}

Argument LoadCheckFlag::argument() {
  return {"--no-load-check", "", "Write the result even if ONNX Runtime cannot load its graph",
          &is_off_};
}

void LoadCheckFlag::run(const Model& result, const LoadCheckOptions& options,
                        Report& report) const {
  if (!is_off_) {
    report_load_check(check_loading(result, options), report);
  }
}

std::vector<Argument> VerifyFlags::arguments() {
  const std::vector<Argument> own = {
      {"--verify", "", "Run the input and the output, and write nothing unless they agree",
       &is_asked}};
  return concatenated(own, run.arguments());
}

std::vector<Argument> VerifiedCommand::arguments() {
  return concatenated(WritingCommand::arguments(), verify_.arguments(),
                      std::vector{load_check_.argument()});
}

void VerifiedCommand::check_loading(const Model& result, Report& report) {
  LoadCheckOptions options = {.runtime = verify_.run.runtime(console())};
  if (!source().names_tensorflow(input()) && !source().names_keras(input())) {
    options.original = [this] { return load(); };
  }
  if (!verifies()) {
    load_check_.run(result, options, report);
  }
}

Argument VerifiedCommand::fallback_argument() {
  return {"--force-fallback-shape-inference", "",
          "Take the types and sizes of new inputs and outputs from a run", &always_run_};
}

TypeSearch VerifiedCommand::type_search() const {
  return {.runtime = verify_.run.runtime(console()),
          .inputs = verify_.run.inputs(console()),
          .always_run = always_run_};
}

Check VerifiedCommand::make_check(const Model& original, Report& report) {
  verify_.inputs_have_another_use = always_run_ || may_run_for_types();
  return verify_.make_check(original, console(), report);
}

Check VerifyFlags::make_check(const Model& original, Console& console, Report& report) const {
  const auto before = is_asked ? std::make_shared<Model>(copy_model(original)) : nullptr;
  if (is_asked && original.dialect == Dialect::Onnx) {
    load_runtime(run.runtime(console));  // If it is missing, say so before the long work.
  }
  const auto verifier = [before](const Model& written, const VerifyOptions& options) {
    return verify_results(*before, written, options);
  };
  return make_check(verifier, console, report);
}

Check VerifyFlags::make_check(Verifier verifier, Console& console, Report& report) const {
  const VerifyOptions options = {run.runtime(console), run.inputs(console), run.tolerances()};
  if (!is_asked) {
    if (!options.tolerances.absolute.empty() || !options.tolerances.relative.empty()) {
      throw Error(ErrorCode::InvalidArgument, "--atol and --rtol need --verify");
    }
    if (run.describes_inputs() && !inputs_have_another_use) {
      throw Error(ErrorCode::InvalidArgument,
                  "--input-shapes and the other flags for a run's inputs need --verify; "
                  "`graftwork fold --override-input-shapes` changes a model's shapes");
    }
    return {};
  }
  return [&report, options, verbose = console.is_verbose(),
          verifier = std::move(verifier)](const Model& written) {
    report_verified(verifier(written, options), verbose, report);
  };
}

}  // namespace graftwork::cli
