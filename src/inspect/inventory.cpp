#include "inspect/inventory.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <xxhash.h>

#include <nlohmann/json.hpp>

#include "internal/formats/onnx/notes.h"
#include "internal/formats/onnx/schema.h"
#include "internal/formats/tensorflow/nodes.h"

namespace graftwork {
namespace {

InventoryItem plain_item(std::string part, std::string name, const std::string& value) {
  return {std::move(part), std::move(name), value, {{"value", value}}};
}

InventoryItem tensor_item(std::string name, const Tensor& tensor) {
  const std::string type = format_type(ValueType::tensor(tensor.dtype(), tensor.shape()));
  return {"tensor",
          std::move(name),
          type,
          {{"type", type}, {"data", tensor.is_absent() ? "stripped" : "present"}},
          tensor};
}

std::string joined_names(std::span<Value* const> values) {
  std::vector<std::string_view> names;
  for (const Value* const value : values) {
    names.push_back(value != nullptr ? std::string_view(value->name()) : "");
  }
  return fmt::format("({})", fmt::join(names, ", "));
}

Notes tensorflow_notes_of(const Node& node) {
  std::vector<std::string_view> earlier;
  for (const Node* const each : node.control_inputs()) {
    earlier.push_back(each->name());
  }
  return {{"device", tf::device_of(node)},
          {"control inputs", fmt::format("({})", fmt::join(earlier, ", "))}};
}

class ModelLister {
 public:
  Inventory list(const Model& model) && {
    is_onnx_ = model.dialect == Dialect::Onnx;
    items_.push_back(plain_item("model", is_onnx_ ? "IR version" : "GraphDef version",
                                std::to_string(model.format_version)));
    items_.push_back(
        plain_item("model", "producer", model.producer_name + " " + model.producer_version));
    items_.push_back(plain_item("model", "doc string", model.doc));
    items_.push_back(plain_item("model", "graph name", model.graph->name));
    for (const Opset& opset : model.opsets) {
      const std::string domain = is_default_domain(opset.domain) ? "ai.onnx" : opset.domain;
      items_.push_back(plain_item("opset", domain, std::to_string(opset.version)));
    }
    for (const Property& property : model.metadata) {
      items_.push_back(plain_item("metadata", property.key, property.value));
    }
    for (const auto& [name, value] : is_onnx_ ? notes_of(model) : Notes()) {
      items_.push_back(plain_item("model", name, value));
    }
    add_graph(*model.graph, "");
    for (const Function& function : model.functions) {
      add_function(function);
    }
    for (size_t index = 0; index < model.training.size(); ++index) {
      for (const Graph* graph :
           {model.training[index].initialization, model.training[index].algorithm}) {
        if (graph != nullptr) {
          add_graph(*graph, fmt::format("training {}/{}/", index, graph->name));
        }
      }
    }
    return std::move(items_);
  }

 private:
  void add_function(const Function& function) {
    const std::string& overload = function.id.overload;
    InventoryItem item = {"function",
                          format_operator(function.id) + (overload.empty() ? "" : ":") + overload};
    for (const Opset& opset : function.opsets) {
      item.traits["opset " + opset.domain] = std::to_string(opset.version);
    }
    add_attributes(function.defaults, item);
    items_.push_back(item);
    add_graph(*function.body, item.name + "/");
  }

  void add_ports(const char* part, std::span<Value* const> values, const std::string& scope,
                 const std::function<const ValueType&(size_t)>& type_at) {
    size_t position = 0;
    for (size_t index = 0; index < values.size(); ++index) {
      const std::string type = format_type(type_at(index));
      items_.push_back({part, scope + values[index]->name(), type, {{"type", type}}});
      if (values[index]->initializer() == nullptr) {
        items_.back().traits["position"] = std::to_string(position++);
      }
    }
  }

  void add_graph(const Graph& graph, const std::string& scope) {
    for (const auto& [name, value] : is_onnx_ ? notes_of(graph) : Notes()) {
      items_.push_back(plain_item("metadata", fmt::format("{}graph {}", scope, name), value));
    }
    add_ports("input", graph.inputs(), scope,
              [&](size_t index) -> const ValueType& { return graph.inputs()[index]->type; });
    add_ports("output", graph.outputs(), scope,
              [&](size_t index) -> const ValueType& { return graph.output_type(index); });
    for (const Node& node : graph.nodes()) {
      add_node(node, scope);
    }
    for (const Value* const value : graph.values()) {
      if (value->producer() != nullptr && value->type.is_known()) {
        items_.push_back(
            plain_item("declaration", scope + value->name(), format_type(value->type)));
      } else if (value->initializer() != nullptr) {
        items_.push_back(tensor_item(scope + value->name(), value->initializer()->tensor));
      } else if (value->sparse_initializer() != nullptr) {
        add_sparse(scope + value->name(), *value->sparse_initializer());
      }
    }
  }

  void add_sparse(const std::string& name, const SparseConstant& sparse) {
    items_.push_back(tensor_item(name + ".values", sparse.values.tensor));
    items_.back().traits["dense shape"] = format_shape(sparse.shape);
    items_.push_back(tensor_item(name + ".indices", sparse.indices.tensor));
  }

  void add_node(const Node& node, const std::string& scope) {
    const bool goes_by_name =
        node.graph().find_node(node.name()) == &node || node.output(0) == nullptr;
    InventoryItem item = {"node",
                          scope + (goes_by_name ? node.name() : node.output(0)->name()),
                          format_operator(node.op),
                          {{"operator", format_operator(node.op) + node.op.overload},
                           {"inputs", joined_names(node.inputs())},
                           {"outputs", joined_names(node.outputs())}}};
    item.traits.merge(is_onnx_ ? notes_of(node) : tensorflow_notes_of(node));
    item.traits["name"] = node.name();
    const std::optional<Constant> constant = constant_of(node);
    if (constant && node.output(0) != nullptr) {
      items_.push_back(tensor_item(scope + node.output(0)->name(), constant->tensor));
    } else {
      add_attributes(node.attributes(), item);
    }
    items_.push_back(std::move(item));
  }

  /// Numbers and text become traits of `owner`, and tensors and graphs items of their own.
  void add_attributes(std::span<const Attribute> attributes, InventoryItem& owner) {
    for (const Attribute& attribute : attributes) {
      const std::string& rest = attribute.unmodelled;
      std::string text = fmt::format("{}{}{}", fmt::join(attribute.all<float>(), ", "),
                                     fmt::join(attribute.all<int64_t>(), ", "),
                                     fmt::join(attribute.all<std::string>(), ", "));
      if (!attribute.reference.empty()) {
        text = "@" + attribute.reference;
      } else if (std::holds_alternative<std::monostate>(attribute.value)) {
        text = fmt::format("a value with hash {:x}", XXH3_64bits(rest.data(), rest.size()));
      }
      owner.traits["attribute " + attribute.name] = text;
      size_t count = 0;
      const auto next_name = [&] {
        const bool is_its_value =
            !is_onnx_ && (attribute.name == "value" || attribute.name == tf::kRestoredValue);
        const std::string name = is_its_value ? owner.name : owner.name + "." + attribute.name;
        return count++ == 0 ? name : fmt::format("{}.{}", name, count - 1);
      };
      for (const Constant& constant : attribute.all<Constant>()) {
        items_.push_back(tensor_item(next_name(), constant.tensor));
      }
      for (const SparseConstantPtr& sparse : attribute.all<SparseConstantPtr>()) {
        add_sparse(next_name(), *sparse);
      }
      for (const Graph* const graph : attribute.all<Graph*>()) {
        add_graph(*graph, next_name() + "/");
      }
    }
  }

  Inventory items_;
  bool is_onnx_ = true;
};

}  // namespace

Inventory take_inventory(const Model& model) { return ModelLister().list(model); }

Inventory take_inventory(const DenseView& view) {
  const Checkpoint& checkpoint = view.checkpoint;
  Inventory items;
  if (checkpoint.config) {
    const nlohmann::json config = nlohmann::json::parse(checkpoint.config->strict_text());
    for (const auto& [key, value] : config.items()) {
      items.push_back(plain_item("config", key, value.dump()));
    }
  }
  TextMap metadata;
  for (const Checkpoint::Shard& shard : checkpoint.shards) {
    metadata.merge(shard.metadata.value_or(TextMap()));
  }
  for (const auto& [key, value] : metadata) {
    items.push_back(plain_item("metadata", key, value));
  }
  TextMap formats;
  for (const CompressedTensor& tensor : view.compressed) {
    formats.emplace(tensor.name, tensor.format);
  }
  for (const auto& [name, tensor] : checkpoint.tensors) {
    items.push_back(tensor_item(name, tensor));
    items.back().traits["stored as"] = formats.emplace(name, "dense").first->second;
  }
  return items;
}

}  // namespace graftwork
