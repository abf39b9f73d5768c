#include "internal/target/functions.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "graftwork/formats/onnx/check.h"
#include "graftwork/graph/edit.h"
#include "internal/formats/onnx/schema.h"
#include "internal/plugin/nodes.h"
#include "internal/surgery/inline.h"

namespace graftwork {
namespace {

uint64_t rename_namesakes(Model& model) {
  const FunctionTable functions = function_table(model);
  std::set<std::string> taken;
  std::set<Operator> plugins;
  for (const Graph* const graph : all_graphs(model)) {
    for (const Node& node : graph->nodes()) {
      if (names_a_plugin(node)) {
        plugins.insert(node.op);
      }
      if (names_a_plugin(node) || !functions.contains(node.op)) {
        taken.insert(node.op.type);
      }
    }
  }
  std::map<Operator, Operator> renamed;
  for (Function& function : model.functions) {
    const Operator old = function.id;
    for (int number = 2;
         !plugins.contains(old) && (is_standard_operator({.type = function.id.type}) ||
                                    !taken.insert(function.id.type).second);
         ++number) {
      function.id = renamed[old] = {fmt::format("{}_{}", old.type, number), old.domain};
    }
  }
  uint64_t calls = 0;
  for (const Graph* const graph : all_graphs(model)) {
    for (Node& node : graph->nodes()) {
      if (const auto found = renamed.find(node.op); found != renamed.end()) {
        node.op = found->second;
        ++calls;
      }
    }
  }
  return calls;
}

}  // namespace

uint64_t resolve_functions(Model& model, std::vector<std::string>& warnings) {
  if (model.functions.empty()) {
    return 0;
  }
  NameSupply names(model);
  import_opsets_of_functions(model);
  const uint64_t inlined = inline_calls(model, names, names_a_plugin);
  sort_nodes(model);
  std::ranges::move(separate_fallbacks(model), std::back_inserter(warnings));
  return inlined + rename_namesakes(model);
}

}  // namespace graftwork
