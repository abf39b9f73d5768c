#pragma once

#include <optional>
#include <span>
#include <vector>

#include "commands/converter.h"
#include "commands/output.h"
#include "internal/commands/step.h"

namespace graftwork::commands {

struct SequenceResult {
  Report loading;             ///< It names the input, and tells of its conversion.
  std::vector<Report> steps;  ///< Each with its own verdict.
  Report saving;              ///< With the load check.
  std::optional<Model> model;

  /// All in one document.
  Outcome flattened() &&;
};

/// Loads a model or a checkpoint, applies steps, verifies and saves: what every command does that
/// writes one. Nothing is loaded until each step has checked its options.
struct Sequence {
  ModelInput input;
  ModelOutput output;
  RunSettings runs;
  bool skips_load_check = false;

  /// Without one, an input that is not ONNX is converted with the default options, and unverified.
  std::optional<Converter> converter;

  std::optional<uint64_t> max_shard_bytes;

  Option load_check_option();

  /// All the options of a sequence that has a converter.
  Options converting_options();

  /// The input's kind, where a checkpoint is a decoder if the result is to be a model. Throws if an
  /// option among the `given` is for another kind.
  InputKind kind_for(const Options& given, bool wants_a_model);

  /// Throws if any of those that need a graph is among the `given`. Calibration `runs_a_graph` of
  /// the checkpoint, and takes a Python and a runtime.
  static void refuse_options_for_graphs(const Options& given, bool runs_a_graph = false);

  /// The conversion and each step that keeps results are verified by themselves, the last of them
  /// on the written files. The load check runs once, unless that has made it needless.
  SequenceResult run(std::span<const PlannedStep> steps, InputKind kind, const Context& context);
};

}  // namespace graftwork::commands
