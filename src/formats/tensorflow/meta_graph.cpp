#include "formats/tensorflow/meta_graph.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <set>

#include "formats/tensorflow/graph_def.h"
#include "formats/tensorflow/messages.h"
#include "graftwork/graph/names.h"
#include "internal/formats/inner_path.h"
#include "internal/formats/tensorflow/interface.h"
#include "internal/formats/tensorflow/nodes.h"

namespace graftwork::tf {
namespace {

constexpr uint32_t kMetaGraphsField = 2;

struct MetaField {
  enum : uint8_t { kNotes = 1, kGraph, kSaver, kCollections, kSignatures, kAssets };
};

struct NotesField {
  enum : uint8_t { kOperators = 2, kTags = 4, kVersion = 5 };
};

struct SaverField {
  enum : uint8_t { kFileName = 1, kRestorer = 3 };
};

struct PortsField {
  enum : uint8_t { kInputs = 1, kOutputs = 2 };
};

struct InfoField {
  enum : uint8_t { kName = 1, kType, kShape, kSparse, kComposite };
};

struct CollectionField {
  enum : uint8_t { kNodes = 1, kMessages = 5 };
};

using MessageMap = std::map<std::string, wire::Message>;

MessageMap map_in(const wire::Message& message, uint32_t field) {
  MessageMap map;
  for (const wire::Message& entry : message.children(field)) {
    map.insert_or_assign(entry.text(kMapKey), entry.child(kMapValue));
  }
  return map;
}

std::set<std::string> tags_of(const wire::Message& meta_graph) {
  const std::vector<std::string> tags =
      meta_graph.child(MetaField::kNotes).texts(NotesField::kTags);
  return {tags.begin(), tags.end()};
}

std::string node_of(const std::string& tensor) { return tensor.substr(0, tensor.find(':')); }

struct Port {
  std::string key;
  std::string name;
  PartialShape shape;
};

/// In the order of their keys, as TensorFlow has them. A sparse or ragged tensor is several.
std::vector<Port> ports_in(const wire::Message& signature, uint32_t side) {
  std::vector<Port> ports;
  for (const auto& [key, info] : map_in(signature, side)) {
    if (info.has(InfoField::kName)) {
      const bool has_shape = info.has(InfoField::kShape);
      ports.push_back({key, info.text(InfoField::kName),
                       has_shape ? read_shape(info.child(InfoField::kShape)) : std::nullopt});
    }
    uint32_t field = 0;
    for (const char* const part : {"values", "indices", "dense_shape"}) {
      for (const std::string& name : info.child(InfoField::kSparse).texts(++field)) {
        ports.push_back({fmt::format("{}/{}", key, part), name});
      }
    }
    size_t index = 0;
    for (const wire::Message& part : info.child(InfoField::kComposite).children(2)) {
      ports.push_back({fmt::format("{}/{}", key, index++), part.text(InfoField::kName)});
    }
  }
  return ports;
}

void set_ports(const wire::Message& signature, Model& model) {
  std::vector<Property> keys;
  const auto find = [&](const Port& port) {
    Value& value = require_value(model, port.name);
    keys.push_back({port.key, value.name()});
    return &value;
  };
  std::vector<Input> inputs;
  for (const Port& port : ports_in(signature, PortsField::kInputs)) {
    Value* const value = find(port);
    const bool knows_shape = stated_type(*value).shape.has_value();
    inputs.push_back(
        {value,
         {.shape = to_value_type(Type::Int32, knows_shape ? std::nullopt : port.shape).shape}});
  }
  const std::vector<Port> results = ports_in(signature, PortsField::kOutputs);
  std::vector<Value*> outputs;
  std::ranges::transform(results, std::back_inserter(outputs), find);
  model.signature_keys = std::move(keys);
  set_interface(model, inputs, outputs);
  for (size_t index = 0; index < results.size(); ++index) {
    if (ValueType& type = model.graph->output_type(index); !type.shape) {
      type.shape = to_value_type(Type::Int32, results[index].shape).shape;
    }
  }
}

}  // namespace

wire::Message choose_meta_graph(const wire::Message& saved_model,
                                const std::vector<std::string>& tags) {
  const std::vector<wire::Message> graphs = saved_model.children(kMetaGraphsField);
  if (graphs.size() == 1 && tags.empty()) {
    return graphs.front();
  }
  const std::set<std::string> wanted =
      tags.empty() ? std::set<std::string>{"serve"} : std::set(tags.begin(), tags.end());
  std::vector<std::string> choices;
  for (const wire::Message& graph : graphs) {
    if (tags_of(graph) == wanted) {
      return graph;
    }
    choices.push_back(fmt::format("{}", fmt::join(tags_of(graph), ",")));
  }
  throw Error(
      ErrorCode::NotFound,
      fmt::format("has no graph with the tags '{}', only with '{}'; the option `tags` chooses them",
                  fmt::join(wanted, ","), fmt::join(choices, "' or '")));
}

Model read_meta_graph(const wire::Message& meta_graph) {
  if (!meta_graph.has(MetaField::kGraph)) {
    throw Error(ErrorCode::InvalidInput, "is damaged or not a model: it holds no graph");
  }
  const wire::Message notes = meta_graph.child(MetaField::kNotes);
  Model model = read_graph_def(meta_graph.child(MetaField::kGraph),
                               notes.child(NotesField::kOperators).children(1));
  model.producer_version = notes.text(NotesField::kVersion);
  model.producer_name = model.producer_version.empty() ? "" : "TensorFlow";
  if (const std::set<std::string> tags = tags_of(meta_graph); !tags.empty()) {
    model.metadata.push_back({"tags", fmt::format("{}", fmt::join(tags, ","))});
  }
  return model;
}

bool apply_signature(const wire::Message& meta_graph, const std::string& wanted, Model& model) {
  MessageMap signatures = map_in(meta_graph, MetaField::kSignatures);
  std::erase_if(signatures, [](const auto& entry) { return entry.first.starts_with("__"); });
  std::vector<std::string> names;
  for (const auto& [name, signature] : signatures) {
    names.push_back(name);
  }
  const std::string listed = fmt::format("'{}'", fmt::join(names, "', '"));
  if (!wanted.empty() && !signatures.contains(wanted)) {
    throw Error(ErrorCode::NotFound, fmt::format("has no signature '{}'; it has {}", wanted,
                                                 names.empty() ? "none" : listed));
  }
  if (signatures.empty()) {
    return false;
  }
  model.metadata.push_back({kSignaturesKey, listed});
  const std::string only = names.size() == 1 ? names.front() : "";
  for (const std::string& name :
       {wanted, std::string("serving_default"), std::string("serve"), only}) {
    if (const auto chosen = signatures.find(name); chosen != signatures.end() && !name.empty()) {
      model.metadata.push_back({"signature", name});
      set_ports(chosen->second, model);
      break;
    }
  }
  return true;
}

StartUpStep restoring_step(const wire::Message& meta_graph, const std::string& checkpoint) {
  const wire::Message saver = meta_graph.child(MetaField::kSaver);
  return {node_of(saver.text(SaverField::kRestorer)),
          {{saver.text(SaverField::kFileName), checkpoint}}};
}

StartUpStep initializing_step(const wire::Message& meta_graph,
                              const std::filesystem::path& folder) {
  StartUpStep step;
  std::vector<wire::Message> assets = meta_graph.children(MetaField::kAssets);
  for (const auto& [name, collection] : map_in(meta_graph, MetaField::kCollections)) {
    if (name == "saved_model_main_op" || (name == "legacy_init_op" && step.node.empty())) {
      step.node = node_of(collection.child(CollectionField::kNodes).text(1));
    } else if (name == "saved_model_assets" && assets.empty()) {
      for (const wire::Message& packed : collection.child(CollectionField::kMessages).children(1)) {
        assets.push_back(packed.child(2));
      }
    }
  }
  const MessageMap signatures = map_in(meta_graph, MetaField::kSignatures);
  if (const auto own = signatures.find("__saved_model_init_op"); own != signatures.end()) {
    for (const Port& port : ports_in(own->second, PortsField::kOutputs)) {
      step.node = node_of(port.name);
    }
  }
  for (const wire::Message& asset : assets) {
    const std::filesystem::path file = folder / "assets" / checked_inner_path(asset.text(2));
    step.paths.push_back(
        {asset.child(1).text(InfoField::kName), std::filesystem::absolute(file).string()});
  }
  return step;
}

}  // namespace graftwork::tf
