#include "cli/tensorflow_flags.h"

#include <fmt/format.h>

#include <ranges>

#include "cli/model_io.h"
#include "graftwork/convert/convert.h"
#include "graftwork/convert/keras.h"
#include "graftwork/formats/tensorflow/load.h"
#include "graftwork/formats/tensorflow/save.h"
#include "graftwork/freeze/freeze.h"
#include "graftwork/graph/copy.h"

namespace graftwork::cli {
namespace {

Error only_for_tensorflow(const char* flags) {
  return {ErrorCode::InvalidArgument, fmt::format("{} apply only to TensorFlow models", flags)};
}

}  // namespace

std::vector<Argument> SourceFlags::arguments() {
  return {{"--ckpt", "NAME", "The TensorFlow checkpoint to read (default: the folder's latest)",
           &checkpoint_},
          {"--tags", "TAG", "Which graph of a SavedModel to read (default: serve)", &tags_},
          {"--signature", "NAME", "Its signature (default: serving_default, or the only one)",
           &signature_}};
}

void SourceFlags::require_none() const {
  if (!checkpoint_.empty() || !tags_.empty() || !signature_.empty()) {
    throw only_for_tensorflow("--ckpt, --tags and --signature");
  }
}

bool SourceFlags::names_tensorflow(const std::string& word) const {
  const Model* const held = console_->held_model(word);
  return held != nullptr ? held->dialect == Dialect::TensorFlow : is_tensorflow(word);
}

bool SourceFlags::names_keras(const std::string& word) const {
  return console_->held_model(word) == nullptr && keras::is_keras(word);
}

bool SourceFlags::names_safetensors(const std::string& word) const {
  return console_->held_model(word) == nullptr && !keras::is_keras(word) && is_checkpoint(word);
}

Model SourceFlags::load(const std::string& path, const LoadOptions& onnx) const {
  if (const Model* const held = console_->held_model(path)) {
    if (onnx.ignore_external_data || !onnx.external_data_dir.empty() || !checkpoint_.empty() ||
        !tags_.empty() || !signature_.empty()) {
      throw Error(ErrorCode::InvalidArgument,
                  "the options for loading do not apply to a loaded model");
    }
    return copy_model(*held);
  }
  if (!is_tensorflow(path) && !keras::is_keras(path)) {
    require_none();
    return load_onnx(path, onnx);
  }
  if (onnx.ignore_external_data || !onnx.external_data_dir.empty()) {
    throw only_for_onnx();
  }
  if (keras::is_keras(path)) {
    require_none();
    return convert_keras(path).model;
  }
  TensorFlowLoadOptions options = {.checkpoint = checkpoint_, .signature = signature_};
  for (const std::string& word : tags_) {
    for (const auto tag : std::views::split(word, ',')) {
      options.tags.emplace_back(tag.begin(), tag.end());
    }
  }
  return load_tensorflow(path, options);
}

Model SourceFlags::load_other(const std::string& path, const Model& first) const {
  const bool applies = first.dialect != Dialect::TensorFlow || std::filesystem::is_directory(path);
  return applies && names_tensorflow(path) ? load(path) : SourceFlags(*console_).load(path);
}

Argument GraphFlags::inputs_argument() {
  return {"--inputs", "NAME[:SHAPE:DTYPE]", "Tensors of a TensorFlow graph to become inputs",
          &inputs};
}

std::vector<Argument> GraphFlags::output_arguments() {
  return {{"--outputs,--onnx-outputs,--tf-outputs", "NAME",
           "The tensors to take as outputs, or `mark all`", &outputs},
          {"--exclude-outputs,--onnx-exclude-outputs", "NAME", "Outputs to leave out", &excluded}};
}

Argument GraphFlags::freeze_argument() {
  return {"--freeze-graph", "", "Freeze a TensorFlow model first", &freezes};
}

Argument GraphFlags::graph_argument() {
  return {"--save-pb", "FILE", "Also save the TensorFlow graph, as .pb or .pbtxt", &graph_path};
}

Argument GraphFlags::tensorboard_argument() {
  return {"--save-tensorboard", "DIR", "Also write the TensorFlow graph for TensorBoard",
          &tensorboard_folder};
}

void GraphFlags::cut(Model& model) const {
  if (model.dialect == Dialect::TensorFlow) {
    cut_graph(model, {parse_ports(inputs, model), outputs, excluded});
  } else if (!inputs.empty() || freezes || saves()) {
    throw only_for_tensorflow("--inputs, --freeze-graph, --save-pb and --save-tensorboard");
  }
}

void GraphFlags::freeze_if_asked(Model& model, Report& report) const {
  if (!freezes) {
    return;
  }
  const FreezeReport result = freeze(model);
  report.document["frozen"] = {{"variables", result.variables},
                               {"variable_bytes", result.variable_bytes},
                               {"nodes_before", result.nodes_before},
                               {"nodes_after", result.nodes_after},
                               {"inlined_calls", result.inlined_calls},
                               {"folded_nodes", result.folded_nodes},
                               {"folded_branches", result.folded_branches},
                               {"removed_updates", result.removed_updates}};
  report.text.line(fmt::format("Froze {} ({}); {} became {}",
                               count_of(result.variables, "variable"),
                               format_bytes(result.variable_bytes),
                               count_of(result.nodes_before, "node"), result.nodes_after));
  if (result.removed_updates != 0) {
    report.text.line(fmt::format("Removed {} of moving statistics or unused seeds",
                                 count_of(result.removed_updates, "update")));
  }
  report.warnings = concatenated(std::move(report.warnings), result.warnings);
}

void GraphFlags::save_if_asked(const Model& model, Console& console, Report& report) const {
  if (!graph_path.empty()) {
    const GraphDefReport saved = save_graph_def(model, graph_path, {console.execution()});
    report.document["graph_file"] = {{"path", graph_path}, {"bytes", saved.bytes}};
    report.text.line(fmt::format("Wrote {} ({})", graph_path, format_bytes(saved.bytes)));
  }
  if (!tensorboard_folder.empty()) {
    const std::string path = save_tensorboard(model, tensorboard_folder, console.execution());
    report.document["tensorboard"] = {{"path", path}};
    report.text.line("Wrote " + path);
  }
}

}  // namespace graftwork::cli
