#pragma once

#include <functional>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <vector>

#include "cli/console.h"
#include "cli/tensorflow_flags.h"
#include "graftwork/formats/onnx/load.h"
#include "graftwork/formats/onnx/save.h"
#include "graftwork/inspect/summary.h"
#include "graftwork/sparse/compress.h"
#include "graftwork/tensor/measure.h"
#include "internal/analysis/weights.h"
#include "internal/base/text.h"

namespace graftwork::cli {

/// What a command that writes something has to say.
struct Report {
  Json document;
  Text text;
  std::vector<std::string> warnings;
};

/// Adds the model's inputs and outputs.
void report_interface(const Model& model, size_t row_limit, Report& report);

/// For flags about external data that were given with another format.
Error only_for_onnx();

/// Plans a job on a checkpoint, and fills in its part of the report.
using Planner = std::function<CheckpointPlan(const DenseView&, Report&)>;

void run_checkpoint_job(const std::string& input, const std::string& output, Console& console,
                        const Planner& planner, bool verify = false);

using Check = std::function<void(const Model&)>;

/// `check`, if any, and then `save_others`. As the last step before a model is put in place, this
/// keeps a failure of either output from replacing the other.
Check followed_by(Check check, std::function<void()> save_others);

/// A command that reads one model.
class ReadingCommand : public Command {
 public:
  explicit ReadingCommand(Console& console) : console_(&console), source_(console) {}

  std::vector<Argument> arguments() override;

 protected:
  Console& console() const { return *console_; }
  const std::string& input() const { return input_; }
  const SourceFlags& source() const { return source_; }

  /// Refuses a model that is newer than the ONNX we know.
  Model load() const;

  /// For a command that only shows the model, and so needs to know none of its operators.
  Model load_any_version() const;

  /// Throws if flags were given for finding the input's data or choosing among its models.
  void require_plain_source() const;

  /// Throws if it is, and flags for ONNX's external data were given.
  bool input_is_checkpoint() const;

 private:
  /// Whether it takes TensorFlow models beside ONNX ones.
  virtual bool reads_tensorflow() const { return false; }

  Console* console_;
  SourceFlags source_;
  std::string input_;
  std::string external_data_dir_;
  bool ignore_external_data_ = false;
};

/// A command that reads a model, changes it and saves it.
class WritingCommand : public ReadingCommand {
 public:
  using ReadingCommand::ReadingCommand;

  std::vector<Argument> arguments() override;
  void run() override;

 protected:
  const std::string& output() const { return output_; }
  void run_on_checkpoint(const Planner& planner) const;

  /// Throws if the output's name or flags are wrong, so that they are refused before the work.
  void require_onnx_output() const;

  /// Writes the model, or hands it to the console if there is no output, and then reports.
  void save(const Model& model, Check check, Report& report) const;

  /// Throws if flags about the output's external data were given.
  void require_plain_layout() const;

 private:
  /// The name beside the input that the output has by default; null if it must be given.
  virtual const char* usual_output() const { return nullptr; }

  /// What the written model must pass before it is put in place, if anything. It is asked for
  /// before `model` is changed.
  virtual Check make_check(const Model& /*model*/, Report& /*output*/) { return {}; }

  /// Edits the model and fills in its part of the report.
  virtual void change(Model& model, Report& output) = 0;
  SaveOptions save_options() const;

  std::string output_;
  std::optional<std::string> data_path_;
  std::string threshold_;
  bool inline_ = false;
};

template <typename T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

Json to_json(const ModelSummary::Port& port);
Json to_json(const TensorLabel& tensor);
Json to_json(const Difference& difference);

/// The name, and the type with the shape.
Text::Row to_row(const TensorLabel& tensor);
Text::Row to_row(const ModelSummary::Port& port);

/// "float32 [2, 3]".
std::string format_tensor_type(DType dtype, const Shape& shape);

/// "12 weights (1.5 MiB)", for entries that have a `tensor` label.
template <typename Entries>
std::string count_weights(const Entries& entries) {
  uint64_t bytes = 0;
  for (const auto& entry : entries) {
    bytes += entry.tensor.bytes;
  }
  return count_of(entries.size(), "weight") + " (" + format_bytes(bytes) + ")";
}

}  // namespace graftwork::cli
