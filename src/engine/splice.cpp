#include "engine/splice.h"

#include <algorithm>
#include <set>

#include "graftwork/graph/copy.h"
#include "graftwork/graph/edit.h"

namespace graftwork::engine {
namespace {

/// An engine finds these by their names, so they must keep them.
std::set<std::string> engine_ports(const Graph& graph) {
  std::set<std::string> names;
  for (const Node& node : graph.nodes()) {
    for (const auto& side : {node.inputs(), node.outputs()}) {
      for (const Value* const port : side) {
        if (is_context(node) && port != nullptr) {
          names.insert(port->name());
        }
      }
    }
  }
  return names;
}

void take_from_its_producer(Value& value, NameSupply& names) {
  Node& producer = *value.producer();
  const size_t slot = std::ranges::find(producer.outputs(), &value) - producer.outputs().begin();
  producer.set_output(slot, &value.graph().add_value(names.fresh(value.name())));
}

Partition::Part part_behind(const Node& engine, const Model& model) {
  Partition::Part part = {.name = "segment", .is_segment = true};
  for (const Value* const input : engine.inputs()) {
    if (Value& value = require_value(model, input->name()); value.initializer() == nullptr) {
      part.inputs.push_back(&value);
    }
  }
  for (const Value* const output : engine.outputs()) {
    part.outputs.push_back(&require_value(model, output->name()));
  }
  std::set<const void*> seen(part.inputs.begin(), part.inputs.end());
  for (std::vector<Value*> pending = part.outputs; !pending.empty();) {
    const Value* const value = pending.back();
    pending.pop_back();
    Node* const node = value->producer();
    if (!seen.contains(value) && node != nullptr && seen.insert(node).second) {
      part.nodes.push_back(node);
      std::ranges::copy(values_read_by(*node), std::back_inserter(pending));
    }
  }
  part.size = part.nodes.size();
  return part;
}

}  // namespace

std::vector<Partition::Part> parts_behind_engines(const Model& compiled, const Model& model) {
  std::unordered_map<const Node*, size_t> positions;
  for (const Node& node : model.graph->nodes()) {
    positions.emplace(&node, positions.size());
  }
  std::vector<Partition::Part> parts;
  for (const Node& node : compiled.graph->nodes()) {
    if (is_context(node)) {
      std::ranges::sort(parts.emplace_back(part_behind(node, model)).nodes, {},
                        [&](const Node* each) { return positions.at(each); });
    }
  }
  return parts;
}

void splice(const Model& compiled, const Partition::Part& part, Model& model, NameSupply& names) {
  const std::set<std::string> ports = engine_ports(*compiled.graph);
  GraphCopier copier;
  copier.value_name = [&](const std::string& name) {
    std::string fresh = names.fresh(name);
    if (fresh != name && ports.contains(name)) {
      throw Error(ErrorCode::Unsupported, "the provider gave an engine a name that is in use", {},
                  describe("value", name));
    }
    return fresh;
  };
  copier.node_name = [&](const std::string& name, const Graph& into) {
    const bool stays = name.empty() || name.starts_with("segment-");
    return stays && into.find_node(name) == nullptr ? name
                                                    : free_node_name(part.name + "/" + name, into);
  };
  for (Value* const input : part.inputs) {
    if (const Value* const own = compiled.graph->find_value(input->name())) {
      copier.bind(*own, input);
    }
  }
  std::set<std::string> kept = ports;
  for (const Value* const output : part.outputs) {
    kept.insert(output->name());
  }
  for (const std::string& name : kept) {
    const Value& own = *compiled.graph->find_value(name);
    Value* const earlier = model.graph->find_value(name);
    if (earlier == nullptr || (own.producer() == nullptr) != (earlier->producer() == nullptr)) {
      continue;
    }
    if (own.producer() != nullptr) {
      take_from_its_producer(*earlier, names);
      if (earlier->type.dtype == DType::Undefined) {  // Nothing can infer an engine's results.
        earlier->type = declared_type(own);
      }
    }
    copier.bind(own, earlier);
  }
  copier.copy_body(*compiled.graph, *model.graph);
  import_domain(model, "com.microsoft");
}

}  // namespace graftwork::engine
