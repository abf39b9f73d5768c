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

}  // namespace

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
