#include "internal/plugin/nodes.h"

#include <fmt/format.h>

#include <algorithm>

#include "graftwork/formats/onnx/check.h"
#include "graftwork/graph/copy.h"
#include "internal/formats/onnx/message.h"
#include "internal/formats/onnx/schema.h"

namespace graftwork {
namespace {

constexpr int64_t kFirstVersionWithFunctions = 8;

void set_text_attribute(Node& node, const char* name, const char* usual) {
  const Attribute* const given = node.attribute(name);
  if (given == nullptr) {
    node.set_attribute({.name = name, .value = usual});
  } else if (const auto* const number = given->get<int64_t>()) {
    node.set_attribute({.name = name, .value = std::to_string(*number)});
  } else if (given->get<std::string>() == nullptr) {
    throw Error(ErrorCode::InvalidInput, fmt::format("its {} must be text; put it in quotes", name),
                {}, describe(node));
  }
}

Function declared_for(const Node& node, const Function& body) {
  Function function = GraphCopier().copy_function(body);
  function.id = {node.op.type, node.op.domain};
  for (const Attribute& attribute : node.attributes()) {
    if (std::ranges::count(function.parameters, attribute.name) == 0 &&
        std::ranges::count(function.defaults, attribute.name, &Attribute::name) == 0) {
      function.parameters.push_back(attribute.name);
    }
  }
  return function;
}

/// TensorRT reads a reference as 0 if the call lacks that attribute, and inside a subgraph or on
/// the call of another function. Those get their values here. Returns whether there were any.
bool resolve_fragile_references(Function& function, const Node& call, const Model& model) {
  bool has_resolved = false;
  const GraphCopier copier = GraphCopier::for_call(call, function);
  for (const Graph* const graph : graphs_within(*function.body)) {
    for (Node& node : graph->nodes()) {
      const bool is_nested = graph != function.body.get() ||
                             (!is_default_domain(node.op.domain) &&
                              std::ranges::count(model.functions, node.op, &Function::id) != 0);
      std::vector<Attribute> fragile;
      std::ranges::copy_if(node.attributes(), std::back_inserter(fragile), [&](const auto& each) {
        return !each.reference.empty() && (is_nested || call.attribute(each.reference) == nullptr);
      });
      for (const Attribute& reference : fragile) {
        has_resolved = true;
        node.remove_attribute(reference.name);
        if (std::optional<Attribute> value = copier.resolve_reference(reference)) {
          node.add_attribute(std::move(*value));
        }
      }
    }
  }
  return has_resolved;
}

/// All that decides a node's function, unless a reference is fragile.
std::string signature_of(const Node& node, const Function* fallback) {
  std::string text = format_operator(node.op);
  for (const Attribute& attribute : node.attributes()) {
    text += fmt::format(" {}:{}", attribute.name.size(), attribute.name);
  }
  return fallback != nullptr ? text + ';' + to_bytes(*fallback) : text;
}

}  // namespace

bool is_plugin(const Node& node, const Model& model) {
  return names_a_plugin(node) || (!is_standard_operator(node.op) &&
                                  std::ranges::count(model.functions, node.op, &Function::id) == 0);
}

bool is_fallback(const Function& function) {
  return std::ranges::count(function.parameters, "plugin_version") != 0;
}

PluginNodes::PluginNodes(Model& model) : model_(&model) {
  for (const Function& function : model.functions) {
    taken_.insert(function.id);
    if (is_fallback(function)) {
      overloads_.emplace(to_bytes(function), function.id.overload);
    }
  }
  // A new function must not capture the nodes that have none.
  for (const Graph* const graph : all_graphs(model)) {
    for (const Node& node : graph->nodes()) {
      if (!is_default_domain(node.op.domain) && taken_.insert(node.op).second) {
        overloads_.emplace(format_operator(node.op), node.op.overload);
      }
    }
  }
}

std::string PluginNodes::claim_overload(Operator op) {
  for (size_t number = taken_.size() + 1; !taken_.insert(op).second; ++number) {
    op.overload = std::to_string(number);
  }
  return op.overload;
}

void PluginNodes::adopt(Node& node, const Function* fallback) {
  set_text_attribute(node, "plugin_version", "1");
  set_text_attribute(node, "plugin_namespace", "");
  std::string signature = signature_of(node, fallback);
  if (const auto known = by_signature_.find(signature); known != by_signature_.end()) {
    node.op.overload = known->second;
    return;
  }
  Function function = fallback != nullptr ? declared_for(node, *fallback) : Function();
  const bool has_own_values = resolve_fragile_references(function, node, *model_);
  const auto [entry, is_new] =
      overloads_.try_emplace(fallback != nullptr ? to_bytes(function) : format_operator(node.op));
  if (is_new) {
    entry->second = claim_overload(node.op);
  }
  node.op.overload = entry->second;
  if (!has_own_values) {
    by_signature_.emplace(std::move(signature), node.op.overload);
  }
  import_domain(*model_, node.op.domain);
  if (is_new && fallback != nullptr) {
    function.id = node.op;
    model_->functions.push_back(std::move(function));
    model_->format_version = std::max(model_->format_version, kFirstVersionWithFunctions);
  }
}

}  // namespace graftwork
