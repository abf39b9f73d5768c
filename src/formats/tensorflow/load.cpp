#include "graftwork/formats/tensorflow/load.h"

#include "formats/tensorflow/graph_def.h"
#include "formats/tensorflow/locate.h"
#include "formats/tensorflow/meta_graph.h"
#include "formats/tensorflow/restore.h"
#include "formats/tensorflow/text_format.h"
#include "internal/formats/detect.h"
#include "internal/formats/tensorflow/interface.h"
#include "internal/formats/tensorflow/nodes.h"
#include "internal/tensor/file_source.h"

namespace graftwork {
namespace fs = std::filesystem;
namespace {

using namespace tf;

void note_files(const tf::Checkpoint& checkpoint, Origin& origin) {
  for (const auto& file : checkpoint.files) {
    origin.data_files.push_back(file);
    origin.data_paths.push_back(file->path());
  }
}

void refuse_unused_options(const TensorFlowLoadOptions& options, FileKind kind) {
  if (kind != FileKind::SavedModel && !options.tags.empty()) {
    throw Error(ErrorCode::InvalidArgument, "the option `tags` applies only to a SavedModel");
  }
  if (kind != FileKind::SavedModel && kind != FileKind::MetaGraph && !options.signature.empty()) {
    throw Error(ErrorCode::InvalidArgument,
                "has no signatures, so the option `signature` does not apply");
  }
}

Model load_variables(const fs::path& prefix) {
  const tf::Checkpoint checkpoint = tf::load_checkpoint(prefix);
  Model model = {.dialect = Dialect::TensorFlow,
                 .origin = {.model_file = checkpoint.files.front()}};
  add_variables(model, checkpoint);
  note_files(checkpoint, model.origin);
  return model;
}

/// A graph that is not sound is left without any, so that it can still be inspected.
void detect_interface(Model& model) {
  std::vector<Value*> outputs;
  try {
    outputs = detect_outputs(model);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::InvalidInput) {
      throw;
    }
  }
  set_interface(model, {}, outputs);
}

class GraphLoader {
 public:
  GraphLoader(const Location& location, const TensorFlowLoadOptions& options)
      : location_(&location), options_(&options) {}

  Model load() const {
    const auto file = std::make_shared<InputFile>(location_->graph_file);
    const SourcePtr bytes = file_source(file);
    const std::optional<FileForm> form = recognise(bytes);
    if (!form || form->kind == FileKind::Table || form->kind == FileKind::CheckpointState) {
      detect_format(*file);
      throw Error(ErrorCode::InvalidInput, "is damaged or not a TensorFlow graph");
    }
    refuse_unused_options(*options_, form->kind);
    const auto parse = [&](const char* message) {
      return wire::Message(form->is_text ? parse_text(bytes, message) : bytes);
    };
    Model model;
    if (form->kind == FileKind::GraphDef) {
      model = from_graph(parse("GraphDef"));
    } else if (form->kind == FileKind::MetaGraph) {
      model = from_meta_graph(parse("MetaGraphDef"), /*is_saved_model=*/false);
    } else {
      model = from_meta_graph(choose_meta_graph(parse("SavedModel"), options_->tags), true);
    }
    model.origin.model_file = file;
    if (form->kind != FileKind::GraphDef) {
      model.origin.other_inputs.push_back(file);  // A plain graph cannot take its place.
    }
    return model;
  }

 private:
  /// `find_step` gives the step that restores from a checkpoint of some name.
  template <typename FindStep>
  void restore(Model& model, const FindStep& find_step) const {
    model.start_up.resize(kInitializingStep + 1);
    if (location_->prefix.empty()) {
      return;
    }
    const tf::Checkpoint checkpoint = tf::load_checkpoint(location_->prefix);
    const StartUpStep step = find_step(checkpoint.name);
    Node* const restorer = model.graph->find_node(step.node);
    restore_variables(model, restorer, checkpoint);
    if (restorer != nullptr) {
      model.start_up.at(kRestoringStep) = step;
    }
    note_files(checkpoint, model.origin);
  }

  Model from_graph(const wire::Message& graph) const {
    Model model = read_graph_def(graph);
    // These are the names that a TF1 saver has unless it is given others.
    restore(model, [](const std::string& name) {
      return StartUpStep{"save/restore_all", {{"save/Const:0", name}}};
    });
    detect_interface(model);
    return model;
  }

  Model from_meta_graph(const wire::Message& meta_graph, bool is_saved_model) const {
    Model model = read_meta_graph(meta_graph);
    restore(model, [&](const std::string& name) { return restoring_step(meta_graph, name); });
    StartUpStep step = initializing_step(meta_graph, folder_of(location_->graph_file));
    if (is_saved_model && model.graph->find_node(step.node) != nullptr) {
      model.start_up.at(kInitializingStep) = std::move(step);
    }
    if (!apply_signature(meta_graph, options_->signature, model)) {
      detect_interface(model);
    }
    return model;
  }

  const Location* location_;
  const TensorFlowLoadOptions* options_;
};

}  // namespace

Model load_tensorflow(const fs::path& path, const TensorFlowLoadOptions& options) {
  fs::path file = path;
  try {
    const Location location = locate(path, options.checkpoint);
    if (location.graph_file.empty()) {
      refuse_unused_options(options, FileKind::Table);
      return load_variables(location.prefix);
    }
    file = location.graph_file;
    return GraphLoader(location, options).load();
  } catch (const Error& error) {
    throw error.located(file);
  }
}

}  // namespace graftwork
