#include "internal/formats/onnx/renaming.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "formats/onnx/proto.h"
#include "internal/base/text.h"

namespace graftwork {
namespace {

/// Returns whether the dimension has changed.
bool map_symbol(Dimension& dimension, const SymbolMapping& mapping) {
  const std::string mapped = dimension.symbol.empty() ? "" : mapping(dimension.symbol);
  if (mapped == dimension.symbol) {
    return false;
  }
  dimension.size = to_number<int64_t>(mapped);
  dimension.symbol = dimension.size ? "" : mapped;
  return true;
}

bool map_symbols_of(onnx::TensorShapeProto& shape, const SymbolMapping& mapping) {
  bool has_changed = false;
  for (onnx::TensorShapeProto::Dimension& proto : *shape.mutable_dim()) {
    if (Dimension dimension = {.symbol = proto.dim_param()}; map_symbol(dimension, mapping)) {
      dimension.size ? proto.set_dim_value(*dimension.size) : proto.set_dim_param(dimension.symbol);
      has_changed = true;
    }
  }
  return has_changed;
}

bool map_symbols_of(onnx::TypeProto& type, const SymbolMapping& mapping) {
  if (type.tensor_type().has_shape()) {
    return map_symbols_of(*type.mutable_tensor_type()->mutable_shape(), mapping);
  }
  if (type.sparse_tensor_type().has_shape()) {
    return map_symbols_of(*type.mutable_sparse_tensor_type()->mutable_shape(), mapping);
  }
  if (type.sequence_type().has_elem_type()) {
    return map_symbols_of(*type.mutable_sequence_type()->mutable_elem_type(), mapping);
  }
  if (type.optional_type().has_elem_type()) {
    return map_symbols_of(*type.mutable_optional_type()->mutable_elem_type(), mapping);
  }
  return type.map_type().has_value_type() &&
         map_symbols_of(*type.mutable_map_type()->mutable_value_type(), mapping);
}

/// An Optional has a type as its attribute.
void map_symbols_of(Attribute& attribute, const SymbolMapping& mapping) {
  if (attribute.get<std::monostate>() == nullptr) {
    return;
  }
  onnx::AttributeProto proto;
  onnx_io::parse_into(proto, attribute.unmodelled);
  if (proto.has_tp() && map_symbols_of(*proto.mutable_tp(), mapping)) {
    attribute.unmodelled = proto.SerializeAsString();
  }
}

/// Null if the model has none, or one that is damaged, which its reader will report.
nlohmann::json profiles_document_of(const Model& model) {
  const auto stored = std::ranges::find(model.metadata, kProfilesKey, &Property::key);
  if (stored == model.metadata.end()) {
    return {};
  }
  // Anything deeper than a range is dropped, so that no later step recurses far.
  const auto is_shallow = [](int depth, auto /*event*/, const auto& /*value*/) {
    return depth < 8;
  };
  nlohmann::json document = nlohmann::json::parse(stored->value, is_shallow, false);
  const auto is_range = [](const nlohmann::json& entry) {
    return entry.contains("input") && entry["input"].is_string();
  };
  const auto is_profile = [&](const nlohmann::json& each) {
    return each.is_array() && std::ranges::all_of(each, is_range);
  };
  if (!document.contains("profiles")) {
    return {};
  }
  const nlohmann::json& list = document["profiles"];
  const bool is_sound = list.is_array() && !list.empty() && std::ranges::all_of(list, is_profile);
  return is_sound ? document : nlohmann::json();
}

void put_profiles_document(const nlohmann::json& document, Model& model) {
  const auto stored = std::ranges::find(model.metadata, kProfilesKey, &Property::key);
  (stored != model.metadata.end() ? *stored : model.metadata.emplace_back()) = {
      kProfilesKey, document.dump(-1, ' ', true, nlohmann::json::error_handler_t::replace)};
}

/// The model with fewer profiles repeats its last.
void merge_profiles(const Model& from, Model& into) {
  const nlohmann::json added = profiles_document_of(from);
  if (added.is_null()) {
    return;
  }
  nlohmann::json document = profiles_document_of(into);
  document = document.is_null() ? added : document;
  const nlohmann::json& others = added["profiles"];
  nlohmann::json& profiles = document["profiles"];
  while (profiles.size() < others.size()) {
    profiles.push_back(nlohmann::json(profiles.back()));
  }
  for (size_t index = 0; index < profiles.size(); ++index) {
    nlohmann::json& profile = profiles[index];
    for (const nlohmann::json& range : others[std::min(index, others.size() - 1)]) {
      const auto is_same = [&](const nlohmann::json& own) {
        return own["input"] == range["input"];
      };
      if (std::ranges::none_of(profile, is_same)) {
        profile.push_back(range);
      }
    }
  }
  put_profiles_document(document, into);
}

}  // namespace

void map_symbols(ValueType& type, const SymbolMapping& mapping) {
  for (size_t axis = 0; type.shape && axis < type.shape->size(); ++axis) {
    map_symbol((*type.shape)[axis], mapping);
  }
  if (!type.other.empty()) {
    onnx::ValueInfoProto declaration;
    onnx_io::parse_into(declaration, type.unmodelled);
    if (map_symbols_of(*declaration.mutable_type(), mapping)) {
      type.unmodelled = declaration.SerializeAsString();
    }
  }
}

void map_symbols(Model& model, const SymbolMapping& mapping) {
  for (Graph* const graph : all_graphs(model)) {
    for (Value* const value : graph->values()) {
      map_symbols(value->type, mapping);
    }
    for (size_t index = 0; index < graph->outputs().size(); ++index) {
      map_symbols(graph->output_type(index), mapping);
    }
    for (LooseDeclaration& declaration : graph->loose_declarations) {
      map_symbols(declaration.type, mapping);
    }
    for (Node& node : graph->nodes()) {
      for (Attribute& attribute : node.attributes()) {
        map_symbols_of(attribute, mapping);
      }
    }
  }
}

void rename_in_notes(Model& model, const TextMap& new_names) {
  const auto renamed = [&](const std::string& name) {
    const auto found = new_names.find(name);
    return found != new_names.end() ? found->second : name;
  };
  if (nlohmann::json document = profiles_document_of(model); !document.is_null()) {
    for (nlohmann::json& profile : document["profiles"]) {
      for (nlohmann::json& range : profile) {
        range["input"] = renamed(range["input"].get<std::string>());
      }
    }
    put_profiles_document(document, model);
  }
  onnx::GraphProto graph;
  onnx_io::parse_into(graph, model.graph->unmodelled);
  for (onnx::TensorAnnotation& annotation : *graph.mutable_quantization_annotation()) {
    annotation.set_tensor_name(renamed(annotation.tensor_name()));
    for (auto& parameter : *annotation.mutable_quant_parameter_tensor_names()) {
      parameter.set_value(renamed(parameter.value()));
    }
  }
  model.graph->unmodelled = graph.SerializeAsString();
}

void merge_notes(const Model& from, Model& into) {
  merge_profiles(from, into);
  onnx::GraphProto whole;
  onnx_io::parse_into(whole, from.graph->unmodelled);
  onnx::GraphProto addition;
  addition.mutable_quantization_annotation()->Swap(whole.mutable_quantization_annotation());
  into.graph->unmodelled += addition.SerializeAsString();  // Messages that are joined are merged.
}

}  // namespace graftwork
