#include "internal/formats/onnx/notes.h"

#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>

#include "formats/onnx/proto.h"
#include "internal/base/text.h"

namespace graftwork {
namespace {

constexpr const char* kPrecisionKey = "graftwork.precision";
constexpr const char* kErrorKey = "graftwork.error";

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

/// "['', 'encoder', 'encoder.layer.0', 'linear_3']" holds whole paths, and the operation last.
std::vector<std::string> modules_from_scopes(std::string_view scopes) {
  static const RE2 quoted("'([^']*)'");
  std::vector<std::string> modules;
  std::string outer;
  for (std::string path; RE2::FindAndConsume(&scopes, quoted, &path) && scopes != "]";
       outer = path) {
    if (!path.empty() && !path.starts_with("_empty_nn_module_stack")) {
      modules.push_back(path.starts_with(outer + ".") ? path.substr(outer.size() + 1) : path);
    }
  }
  return modules;
}

}  // namespace

void add_metadata(Node& node, const std::string& key, const std::string& value) {
  onnx::NodeProto addition;
  onnx_io::put_properties({{key, value}}, *addition.mutable_metadata_props());
  node.unmodelled += addition.SerializeAsString();  // Messages that are joined are merged.
}

std::optional<PrecisionNote> precision_note_of(const Node& node) {
  if (node.unmodelled.find(kPrecisionKey) == std::string::npos) {
    return std::nullopt;
  }
  Notes notes = notes_of(node);
  return PrecisionNote{notes[std::string("metadata ") + kPrecisionKey],
                       to_number<double>(notes[std::string("metadata ") + kErrorKey])};
}

void set_precision_note(Node& node, const std::optional<PrecisionNote>& note) {
  if (precision_note_of(node)) {
    onnx::NodeProto message;
    onnx_io::parse_into(message, node.unmodelled);
    auto& entries = *message.mutable_metadata_props();
    const auto is_ours = [](const onnx::StringStringEntryProto& entry) {
      return entry.key() == kPrecisionKey || entry.key() == kErrorKey;
    };
    entries.erase(std::ranges::remove_if(entries, is_ours).begin(), entries.end());
    node.unmodelled = message.SerializeAsString();
  }
  if (note) {
    add_metadata(node, kPrecisionKey, note->precision);
  }
  if (note && note->error) {
    add_metadata(node, kErrorKey, fmt::format("{:.3g}", *note->error));
  }
}

std::vector<std::string> module_path_of(const Node& node) {
  const char* const scopes_key = "pkg.torch.onnx.name_scopes";
  if (node.unmodelled.find(scopes_key) != std::string::npos) {
    return modules_from_scopes(notes_of(node)[std::string("metadata ") + scopes_key]);
  }
  std::vector<std::string> modules;
  const std::string& name = node.name();
  for (size_t begin = 0, end = name.find('/'); end != std::string::npos;
       begin = end + 1, end = name.find('/', begin)) {
    if (end != begin) {
      modules.push_back(name.substr(begin, end - begin));
    }
  }
  return modules;
}

Notes notes_of(const Model& model) {
  onnx::ModelProto message;
  onnx_io::parse_into(message, model.unmodelled);
  return {{"domain", message.domain()}, {"model version", std::to_string(message.model_version())}};
}

Notes notes_of(const Graph& graph) { return doc_and_metadata<onnx::GraphProto>(graph.unmodelled); }

Notes notes_of(const Node& node) { return doc_and_metadata<onnx::NodeProto>(node.unmodelled); }

}  // namespace graftwork
