#pragma once

#include <string>

#include "commands/options/types.h"
#include "graftwork/formats/onnx/load.h"
#include "internal/commands/step.h"

namespace graftwork::commands {

/// A decoder is a checkpoint that is to be converted to ONNX.
enum class InputKind : uint8_t { Onnx, TensorFlow, Keras, Checkpoint, Decoder };

/// By its content. Whatever is nothing else counts as ONNX, whose reader says what is wrong.
InputKind kind_of(const ModelSource& source);

/// For options about external data that were given with another format.
Error only_for_onnx();

/// A model of any format, and the options for reading it. Each load refuses those that do not
/// apply.
class ModelInput {
 public:
  enum class Formats : uint8_t { Onnx, All };

  explicit ModelInput(Formats formats = Formats::All) : formats_(formats) {}

  ModelSource source;

  /// MODEL, and those for each of its formats.
  Options options();
  Options tensorflow_options();

  /// A command that has it calls `cast_if_asked`, or puts `casting_steps` before its own.
  Option float16_option();
  std::vector<PlannedStep> casting_steps(Spelling spelling) const;
  void cast_if_asked(Model& model, const Context& context, Report& report) const;

  /// Throws if it is, and an option for another format was given.
  bool is_checkpoint() const;

  /// Throws if an option was given for finding its data or choosing among its models.
  void require_no_options() const;

  /// A Keras file comes as ONNX. It refuses a model that is newer than the ONNX we know.
  Model load() const;

  /// For a command that only shows the model, and so needs to know none of its operators.
  Model load_any_version() const;

  /// A TensorFlow model is converted, with the default options.
  Model load_as_onnx(Report& report) const;

  /// The second of two models. The options apply to it if they do not to the first, or if it is a
  /// folder.
  Model load_other(const ModelSource& other, const Model& first) const;

  /// A report that names the input.
  Report start_report() const { return {.document = {{"input", source.to_json()}}}; }

 private:
  bool has_onnx_options() const { return ignores_external_data_ || !external_data_dir_.empty(); }
  void refuse_tensorflow_options() const;
  Model load_held() const;

  Formats formats_;
  std::string external_data_dir_;
  bool ignores_external_data_ = false;
  bool wants_float16_ = false;
  std::string checkpoint_;
  Names tags_;
  std::string signature_;
};

}  // namespace graftwork::commands
