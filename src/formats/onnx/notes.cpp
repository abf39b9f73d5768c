#include "graftwork/formats/onnx/notes.h"

#include "formats/onnx/proto.h"

namespace graftwork {
namespace {

template <typename Message>
Notes doc_and_metadata(const Unmodelled& unmodelled) {
  Message message;
  onnx_io::parse_into(message, unmodelled);
  Notes notes;
  if (!message.doc_string().empty()) {
    notes["doc string"] = message.doc_string();
  }
  for (const onnx::StringStringEntryProto& entry : message.metadata_props()) {
    notes["metadata " + entry.key()] = entry.value();
  }
  return notes;
}

}  // namespace

Notes notes_of(const Model& model) {
  onnx::ModelProto message;
  onnx_io::parse_into(message, model.unmodelled);
  return {{"domain", message.domain()}, {"model version", std::to_string(message.model_version())}};
}

Notes notes_of(const Graph& graph) { return doc_and_metadata<onnx::GraphProto>(graph.unmodelled); }

Notes notes_of(const Node& node) { return doc_and_metadata<onnx::NodeProto>(node.unmodelled); }

}  // namespace graftwork
