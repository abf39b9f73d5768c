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

}  // namespace

bool is_plugin(const Node& node, const Model& model) {
  return names_a_plugin(node) || (!is_standard_operator(node.op) &&
                                  std::ranges::count(model.functions, node.op, &Function::id) == 0);
}

PluginNodes::PluginNodes(Model& model) : model_(&model) {
  for (const Function& function : model.functions) {
    taken_.insert(function.id);
    if (std::ranges::count(function.parameters, "plugin_version") != 0) {
      domains_.emplace(to_bytes(function), function.id.domain);
    }
  }
}

std::string PluginNodes::claim_domain(Operator op) {
  const std::string stem = op.domain;
  for (size_t number = taken_.size() + 1; !taken_.insert(op).second; ++number) {
    op.domain = fmt::format("{}.v{}", stem, number);
  }
  return op.domain;
}

void PluginNodes::adopt(Node& node, const Function* fallback) {
  set_text_attribute(node, "plugin_version", "1");
  set_text_attribute(node, "plugin_namespace", "");
  Function function = fallback != nullptr ? declared_for(node, *fallback) : Function();
  const auto [entry, is_new] =
      domains_.try_emplace(fallback != nullptr ? to_bytes(function) : format_operator(node.op));
  if (is_new) {
    entry->second = claim_domain(node.op);
  }
  node.op.domain = entry->second;
  import_domain(*model_, node.op.domain);
  if (is_new && fallback != nullptr) {
    function.id.domain = node.op.domain;
    model_->functions.push_back(std::move(function));
    model_->format_version = std::max(model_->format_version, kFirstVersionWithFunctions);
  }
}

}  // namespace graftwork
