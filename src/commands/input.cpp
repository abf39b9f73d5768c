#include "commands/input.h"

#include <ranges>

#include "graftwork/convert/convert.h"
#include "graftwork/convert/keras.h"
#include "graftwork/formats/safetensors/checkpoint.h"
#include "graftwork/formats/tensorflow/load.h"
#include "graftwork/graph/copy.h"
#include "graftwork/surgery/cast.h"
#include "internal/base/text.h"
#include "internal/formats/onnx/versions.h"

namespace graftwork::commands {
namespace {

constexpr const char* kCastsOnlyOnnx = "the option `fp_to_fp16` applies only to ONNX models";

}  // namespace

InputKind kind_of(const ModelSource& source) {
  if (source.model) {
    return source.model->dialect == Dialect::Onnx ? InputKind::Onnx : InputKind::TensorFlow;
  }
  if (keras::is_keras(source.path)) {
    return InputKind::Keras;
  }
  if (is_tensorflow(source.path)) {
    return InputKind::TensorFlow;
  }
  return is_checkpoint(source.path) ? InputKind::Checkpoint : InputKind::Onnx;
}

Error only_for_onnx() { return misuse("the options for external data apply only to ONNX models"); }

Options ModelInput::options() {
  const Options own = {
      option::model("MODEL", "The model to read", &source),
      option::path("--external-data-dir,--load-external-data,--ext",
                   "The folder of the external data (default: the model's)", &external_data_dir_,
                   PathRole::Read)
          .shown_as("DIR"),
      option::flag("--ignore-external-data", "Open no data file; an error if its data is needed",
                   &ignores_external_data_)};
  return formats_ == Formats::All ? concatenated(own, tensorflow_options()) : own;
}

Options ModelInput::tensorflow_options() {
  return {option::path("--ckpt", "The TensorFlow checkpoint to read (default: the folder's latest)",
                       &checkpoint_, PathRole::Searched)
              .shown_as("NAME"),
          option::names("--tags", "Which graph of a SavedModel to read (default: serve)", &tags_)
              .shown_as("TAG"),
          option::text("--signature", "Its signature (default: serving_default, or the only one)",
                       &signature_)};
}

Option ModelInput::float16_option() {
  return option::flag("--fp-to-fp16", "Cast the model to float16 first, as `graftwork cast` does",
                      &wants_float16_);
}

std::vector<PlannedStep> ModelInput::casting_steps(Spelling spelling) const {
  std::vector<PlannedStep> steps;
  if (wants_float16_) {
    PlannedStep& cast = steps.emplace_back(*find_command("cast"));
    apply_settings({{"to", {std::string("fp16")}}}, cast.options, "cast", spelling);
  }
  return steps;
}

void ModelInput::cast_if_asked(Model& model, const Context& context, Report& report) const {
  if (!wants_float16_) {
    return;
  }
  if (model.dialect != Dialect::Onnx) {
    throw misuse(kCastsOnlyOnnx);
  }
  const CastReport result = cast_model(model, {.execution = context.execution()});
  report.text.line("Cast " + count_of(result.converted_nodes, "node") + " to float16");
  report.warn(result.warnings);
}

void ModelInput::refuse_tensorflow_options() const {
  if (!checkpoint_.empty() || !tags_.empty() || !signature_.empty()) {
    throw misuse(
        "the option `ckpt`, the option `tags` and the option `signature` apply only to TensorFlow "
        "models");
  }
}

void ModelInput::require_no_options() const {
  if (has_onnx_options()) {
    throw only_for_onnx();
  }
  refuse_tensorflow_options();
}

bool ModelInput::is_checkpoint() const {
  const bool found = kind_of(source) == InputKind::Checkpoint;
  if (found && wants_float16_) {
    throw misuse(kCastsOnlyOnnx);
  }
  if (found) {
    require_no_options();
  }
  return found;
}

Model ModelInput::load_held() const {
  if (formats_ == Formats::Onnx && source.model->dialect != Dialect::Onnx) {
    throw Error(ErrorCode::Unsupported, "is a TensorFlow model; convert it to ONNX first",
                source.model->origin.path());
  }
  if (has_onnx_options() || !checkpoint_.empty() || !tags_.empty() || !signature_.empty()) {
    throw misuse("the options for loading do not apply to a loaded model");
  }
  return copy_model(*source.model);
}

Model ModelInput::load_any_version() const {
  if (source.model) {
    return load_held();
  }
  const InputKind kind = formats_ == Formats::All ? kind_of(source) : InputKind::Onnx;
  if (kind == InputKind::Keras) {
    require_no_options();
    return convert_keras(source.path).model;
  }
  if (kind != InputKind::TensorFlow) {
    refuse_tensorflow_options();
    return load_onnx(source.path, {external_data_dir_, ignores_external_data_});
  }
  if (has_onnx_options()) {
    throw only_for_onnx();
  }
  TensorFlowLoadOptions options = {.checkpoint = checkpoint_, .signature = signature_};
  for (const std::string& word : tags_) {
    for (const auto tag : std::views::split(word, ',')) {
      options.tags.emplace_back(tag.begin(), tag.end());
    }
  }
  return load_tensorflow(source.path, options);
}

Model ModelInput::load() const {
  Model model = load_any_version();
  require_known_versions(model);
  return model;
}

Model ModelInput::load_as_onnx(Report& report) const {
  Model model = load();
  if (model.dialect == Dialect::Onnx) {
    return model;
  }
  Conversion conversion = convert_tensorflow(model, {});
  report.text.line("Converted it to ONNX");
  report.warn(conversion.warnings);
  return std::move(conversion.model);
}

Model ModelInput::load_other(const ModelSource& other, const Model& first) const {
  const bool applies =
      first.dialect != Dialect::TensorFlow || std::filesystem::is_directory(other.path);
  ModelInput input = applies && kind_of(other) == InputKind::TensorFlow ? *this : ModelInput();
  input.source = other;
  return input.load_any_version();
}

}  // namespace graftwork::commands
