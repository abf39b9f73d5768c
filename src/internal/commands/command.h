#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "graftwork/base/execution.h"
#include "graftwork/formats/arrays/samples.h"
#include "graftwork/jobs/tasks.h"
#include "internal/commands/option.h"
#include "internal/commands/report.h"

// The commands, as the program and Python see them.
namespace graftwork::commands {

/// How a message names an option: `--input-shapes` or `input_shapes=`.
enum class Spelling : uint8_t { Flag, Keyword };

/// What a front end lends a command.
struct Context {
  Spelling spelling = Spelling::Flag;
  std::function<void(const Progress&)> on_progress;

  /// Whether a command that makes a model may be given no output, and then returns the model.
  bool returns_models = false;

  /// Where a checkpoint's shards are worked on. By default here.
  TaskRunner run_tasks;

  /// For a command whose option `python` is not given.
  std::string python = "python3";

  // From the two options that every command has:
  uint64_t threads = 0;
  bool verbose = false;

  Execution execution() const;

  /// How many rows of a long list a summary shows.
  size_t row_limit() const { return verbose ? SIZE_MAX : 8; }
};

struct Outcome {
  Report report;
  std::string failure;  ///< Why what the report tells of is a failed check; empty if it is not.
  std::optional<Model> model;  ///< The result, if it was given no output.
  Sample arrays;               ///< The outputs of a run.
};

/// Translates its options into library calls, and their results into a report. It runs once.
class Command {
 public:
  Command() = default;
  virtual ~Command() = default;
  Command(const Command&) = delete;
  Command& operator=(const Command&) = delete;

  /// They are bound to the command's members.
  virtual Options options() = 0;

  /// `given` are its options, once they have their values.
  virtual Outcome run(const Context& context, const Options& given) = 0;
};

class Step;

/// What a step takes and does. That decides which shared options its command has, and where in a
/// pipeline it fits.
struct StepTraits {
  bool takes_models = true;
  bool takes_checkpoints = false;

  /// Its result should compute what its input did, so it can be verified.
  bool keeps_results = false;

  /// It changes types or makes operators, so ONNX Runtime must load the result.
  bool needs_load_check = false;

  /// It runs the model, on the providers that the caller chooses.
  bool runs_model = false;

  /// It compiles the model for one provider, so no step may follow. Its command converts its input.
  bool compiles = false;

  /// It reads a second model, and its output may replace neither.
  bool joins_models = false;

  /// The name beside the input that its command's output has by default.
  std::string_view usual_output;
};

struct Description {
  std::string_view name;  ///< One word, or a group's and its own: "plugin list".
  std::string_view summary;
  std::string_view example;              ///< Empty if only Python has the command.
  std::string_view polygraphy_spelling;  ///< Such as "surgeon prune".
  std::string_view polygraphy_implies;   ///< A flag that goes with that spelling.
  std::string_view python_note;          ///< More for the docstring.

  /// Python may leave out its output, and has it as a method of `Model`.
  bool makes_model = false;

  /// It helps to find what an edit has broken, so Python does not check the model first.
  bool takes_broken_models = false;

  // The registry fills these in.
  std::function<std::unique_ptr<Command>(const Description&)> make_command;
  std::function<std::unique_ptr<Step>()> make_step;  ///< Empty unless it is a step.
  StepTraits traits;
};

/// Sorted by name. No command is made until it is asked for.
const std::vector<Description>& all_commands();

/// Null if there is none. "plugin_list" names "plugin list" too.
const Description* find_command(std::string_view name);

std::vector<OptionSpec> options_of(const Description& command, Spelling spelling);

/// Those that a step has in a pipeline.
std::vector<OptionSpec> step_options_of(const Description& step, Spelling spelling);

/// Checks the settings and the paths in them, and runs the command. Its errors and its report name
/// options as the caller does, and offer none that the command lacks.
Outcome run_command(const Description& command, const Settings& settings, Context context);

}  // namespace graftwork::commands
