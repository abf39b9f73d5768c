#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "graftwork/engine/check.h"
#include "graftwork/runtime/comparison.h"

namespace graftwork {

/// A program judges each part. By default a part fails if the program ends as it does for the whole
/// model: with a status other than 0, by a signal, or not in time.
struct CommandCheck {
  std::vector<std::string> command;
  double timeout_seconds = 600;

  // As in Polygraphy. If both codes and patterns are given, a failure needs one of each.
  std::vector<int> fail_codes;  ///< A signal's number is negated.
  std::vector<int> ignored_codes;
  std::vector<std::string> fail_patterns;  ///< Regular expressions for what it prints.

  /// Where it finds the part, whose inputs are at `inputs_beside` that. Neither may exist yet.
  std::filesystem::path part_path = "polygraphy_debug.onnx";
  bool keeps_part = false;

  std::filesystem::path trial_info_path;  ///< Gets the number of each trial, as JSON.

  /// After each trial, these files move to the folder "good" or "bad" in `artifacts_folder`.
  std::vector<std::filesystem::path> artifacts;
  std::filesystem::path artifacts_folder = "polygraphy_artifacts";

  bool shows_output = false;  ///< Passes on what it prints, to standard error.
};

/// A part fails if it makes NaN of inputs that hold none.
struct NanCheck {
  bool counts_infinity = false;
};

/// A part is given the reference's tensors, and fails unless its outputs match those of their
/// names.
struct ReferenceCheck {
  const Model* reference = nullptr;
  Tolerances tolerances;
};

struct ReduceOptions {
  /// With a target, a part fails if that refuses the operator that it refuses first in the model.
  std::variant<NanCheck, CommandCheck, ReferenceCheck, TargetCheckOptions> check;

  RuntimeOptions runtime;
  InputOptions inputs;  ///< The first sample on which the model fails is used.

  bool bisects = true;  ///< If not, one node is taken away at a time.
  bool reduces_inputs = true;
  bool reduces_outputs = true;
  Execution execution;
};

struct ReducedModel {
  Model model;
  Sample inputs;  ///< What the whole model computes at the cut.

  std::string failure;  ///< What the check says of it.
  std::string output;   ///< What a program printed then.

  std::optional<Model> passing;  ///< A part of about its size that passes, if one was seen.

  uint64_t nodes_before = 0;  ///< Those of subgraphs and functions included.
  uint64_t nodes_after = 0;
  uint64_t trials = 0;
  std::vector<std::string> warnings;
};

/// Finds a part of the model that fails the check, and passes it without any one of its nodes. It
/// goes into function calls and into the branch that an If takes. Throws `CheckFailed` if the model
/// passes, or if the result does not fail a second time.
///
/// No weight is read but to run or write a part. The tensors between the nodes are kept in a
/// temporary file.
ReducedModel reduce(const Model& model, const ReduceOptions& options);

/// "part.inputs.json" for "part.onnx".
std::filesystem::path inputs_beside(std::filesystem::path model);

}  // namespace graftwork
