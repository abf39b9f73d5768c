#include "internal/formats/onnx/source_notes.h"

#include <re2/re2.h>

#include <algorithm>
#include <array>
#include <string_view>

#include "formats/onnx/proto.h"

namespace graftwork {
namespace {

// These hold source lines or the names of Python classes, with or without a path.
constexpr std::array<std::string_view, 7> kSourceKeys = {"graftwork.source",
                                                         "namespace",
                                                         "pkg.onnxscript.class_hierarchy",
                                                         "pkg.onnxscript.shape_inference_error",
                                                         "pkg.torch.onnx.class_hierarchy",
                                                         "pkg.torch.onnx.fx_node",
                                                         "pkg.torch.onnx.stack_trace"};

/// As Python, TorchScript and compilers write one.
bool names_a_source_line(const std::string& text) {
  static const RE2 line(R"(File "[^"\n]*", line \d|>(\.\d+)?\(\d+\): |)"
                        R"(\w\.(py|ipynb|cc|cpp|cu)(\(\d+\)|:\d))",
                        RE2::Latin1);
  return RE2::PartialMatch(text, line);
}

/// tf2onnx notes the path that it was given, which may be relative.
bool names_a_path(const std::string& text) {
  static const RE2 path(R"(^converted from |\w\.(py|ipynb)\b|)"
                        R"((^|[\s"'(=])(~?/[\w.-]+/[\w.-]|[A-Za-z]:\\|\\\\\w))",
                        RE2::Latin1);
  return RE2::PartialMatch(text, path);
}

bool tells_of_source(const std::string& text) {
  return !text.empty() && (names_a_source_line(text) || names_a_path(text));
}

class SourceNoteRemover {
 public:
  uint64_t count() const { return count_; }

  /// Programs read a model's own metadata. A vocabulary or a config there may hold a path as data.
  void clean_metadata(Model& model) {
    count_ += std::erase_if(model.metadata, [](const Property& entry) {
      const std::string& text = entry.value;
      const bool is_prose =
          text.find('\n') == std::string::npos && !text.starts_with('{') && !text.starts_with('[');
      return is_prose ? tells_of_source(text) : names_a_source_line(text);
    });
    // A Hugging Face config, which the network builder stores, has the folder that it came from.
    static const RE2 folder(R"re((_name_or_path\\*":\s*(\\*)")[^"]*[^"\\]\\*")re", RE2::Latin1);
    for (Property& entry : model.metadata) {
      count_ += RE2::GlobalReplace(&entry.value, folder, R"re(\1\2")re");
    }
  }

  void clean_doc(std::string& doc) {
    if (tells_of_source(doc)) {
      doc.clear();
      ++count_;
    }
  }

  /// Some converters name the graph after the file that they read.
  void clean_name(Graph& graph) {
    if (tells_of_source(graph.name)) {
      graph.name = "graph";
      ++count_;
    }
  }

  void clean(Constant& constant) {
    clean_doc(constant.doc);
    clean(constant.metadata);
  }

  void clean(Graph& graph) {
    clean<onnx::GraphProto>(graph.unmodelled);
    for (Node& node : graph.nodes()) {
      clean<onnx::NodeProto>(node.unmodelled);
      for (Attribute& attribute : node.attributes()) {
        clean<onnx::AttributeProto>(attribute.unmodelled);
      }
    }
    for (Value* const value : graph.values()) {
      clean<onnx::ValueInfoProto>(value->type.unmodelled);
    }
    for (size_t index = 0; index < graph.outputs().size(); ++index) {
      clean<onnx::ValueInfoProto>(graph.output_type(index).unmodelled);
    }
    for (LooseDeclaration& declaration : graph.loose_declarations) {
      clean<onnx::ValueInfoProto>(declaration.type.unmodelled);
    }
  }

  /// A message that loses nothing keeps its bytes.
  template <typename Message>
  void clean(Unmodelled& unmodelled) {
    if (unmodelled.empty()) {
      return;
    }
    Message message;
    onnx_io::parse_into(message, unmodelled);
    const uint64_t count_before = count_;
    if (tells_of_source(message.doc_string())) {
      message.clear_doc_string();
      ++count_;
    }
    if constexpr (requires { message.metadata_props(); }) {
      std::vector<Property> entries = onnx_io::take_properties(*message.mutable_metadata_props());
      clean(entries);
      onnx_io::put_properties(entries, *message.mutable_metadata_props());
    }
    if (count_ != count_before) {
      unmodelled = message.SerializeAsString();
    }
  }

 private:
  void clean(std::vector<Property>& entries) {
    count_ += std::erase_if(entries, [](const Property& entry) {
      return std::ranges::count(kSourceKeys, entry.key) != 0 || tells_of_source(entry.value);
    });
  }

  uint64_t count_ = 0;
};

}  // namespace

uint64_t remove_source_notes(Model& model) {
  SourceNoteRemover remover;
  remover.clean_doc(model.doc);
  remover.clean_metadata(model);
  remover.clean_name(*model.graph);
  for (Graph* const graph : all_graphs(model)) {
    remover.clean(*graph);
  }
  for (Function& function : model.functions) {
    remover.clean<onnx::FunctionProto>(function.unmodelled);
  }
  for (const ConstantSite& site : all_constants(model)) {
    remover.clean(*site.constant);
  }
  return remover.count();
}

}  // namespace graftwork
