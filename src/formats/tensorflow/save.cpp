#include "graftwork/formats/tensorflow/save.h"

#include <fmt/format.h>

#include "formats/tensorflow/checksum.h"
#include "formats/tensorflow/graph_def.h"
#include "formats/tensorflow/text_format.h"
#include "graftwork/formats/tensorflow/check.h"
#include "internal/base/text.h"
#include "internal/formats/detect.h"
#include "internal/formats/onnx/message.h"
#include "internal/formats/tensorflow/interface.h"
#include "internal/formats/tensorflow/nodes.h"
#include "internal/graph/guards.h"
#include "internal/tensor/file_source.h"

namespace graftwork {
namespace fs = std::filesystem;
namespace {

using namespace tf;

// TensorBoard takes any name with "tfevents" in it. A fixed one lets a second run replace the
// first.
constexpr const char* kEventFileName = "events.out.tfevents.0.graftwork";

enum EventField : uint8_t { kFileVersion = 3, kEventGraph = 4 };

bool names_text(const fs::path& path) { return lower_case_extension(path) == ".pbtxt"; }

void require_no_restored_values(const Model& model) {
  for (const Node& node : model.graph->nodes()) {
    if (node.attribute(kRestoredValue) != nullptr) {
      throw Error(ErrorCode::Unsupported,
                  "has its value in a checkpoint, which a graph file would lose; freeze the model",
                  model.origin.path(), describe("variable", node.name()));
    }
  }
}

/// A frozen graph may be saved over itself. Any other input has files that depend on each other.
void protect_input(const Origin& origin, const fs::path& path) {
  if (!origin.data_paths.empty() || !origin.other_inputs.empty()) {
    require_not_an_input(path, origin);
  }
}

template <typename Number>
std::string to_bytes(Number number) {
  return {reinterpret_cast<const char*>(&number), sizeof(number)};
}

void append_record(Rope& file, Rope event) {
  const SourcePtr payload = std::move(event).finish();
  const std::string length = to_bytes(payload->size());
  file.append(length + to_bytes(Checksum().add(bytes_of(length)).masked()));
  file.append(payload);
  file.append(to_bytes(Checksum().add(*payload).masked()));
}

}  // namespace

bool names_a_graph_def(const fs::path& path) {
  return names_text(path) || lower_case_extension(path) == ".pb";
}

GraphDefReport save_graph_def(const Model& model, const fs::path& path,
                              const GraphDefOptions& options) {
  const SourcePtr bytes = to_graph_def(model);
  require_no_restored_values(model);
  GraphDefReport report = {.bytes = bytes->size(), .warnings = check_tensorflow_graph(model)};
  protect_input(model.origin, path);
  OutputFile output(path);
  ProgressMeter meter(options.execution, "writing", bytes->size());
  if (names_text(path)) {
    report.bytes = print_text(*bytes, "GraphDef", output, meter);
  } else {
    copy_to_file(*bytes, output, options.execution, meter);
  }
  if (options.before_commit) {
    const SourcePtr staged = file_source(std::make_shared<InputFile>(output.staged_path()));
    Model written =
        read_graph_def(wire::Message(names_text(path) ? parse_text(staged, "GraphDef") : staged));
    copy_interface(model, written);
    options.before_commit(written);
  }
  model.origin.verify_unchanged();
  output.commit();
  return report;
}

fs::path save_tensorboard(const Model& model, const fs::path& folder, const Execution& execution) {
  const SourcePtr graph = to_graph_def(model);
  Rope version;
  version.append(wire::delimited_field(kFileVersion, "brain.Event:2"));
  Rope event;
  event.append(wire::delimited_prefix(kEventGraph, graph->size()));
  event.append(graph);
  Rope file;
  append_record(file, std::move(version));
  append_record(file, std::move(event));

  const SourcePtr bytes = std::move(file).finish();
  OutputFile output(folder / kEventFileName);
  ProgressMeter meter(execution, "writing", bytes->size());
  copy_to_file(*bytes, output, execution, meter);
  model.origin.verify_unchanged();
  output.commit();
  return output.target();
}

}  // namespace graftwork
