#include <algorithm>

#include "internal/analysis/shapes.h"
#include "internal/runtime/repeats.h"
#include "internal/surgery/inline.h"
#include "internal/surgery/part.h"
#include "target/lowering/lowering.h"

namespace graftwork::lowering {
namespace {

Model alone(const Node& node, const Model& model, const Inference& facts) {
  std::vector<TypedValue> inputs;
  std::vector<TypedValue> outputs;
  for (Value* const input : values_read_by(node)) {
    if (input->initializer() == nullptr) {
      inputs.push_back({input, declarable(facts.fact(input).type)});
    }
  }
  for (Value* const output : node.outputs()) {
    if (!is_unused(output)) {
      outputs.push_back({output, declarable(facts.fact(output).type)});
    }
  }
  return copy_part(model, std::array{&node}, inputs, outputs);
}

bool is_taken_whole(const Model& model, const OperatorTable& table) {
  const std::unique_ptr<Inference> facts = infer_shapes(model);
  return facts->failures().empty() && Support(model, *facts, table).find_obstacles().empty();
}

/// Tries it on the node alone. If that is taken as it is, the fault lies with what makes its
/// inputs. Some of ONNX's bodies are wrong for some types, or need as much that TensorRT lacks as
/// the node.
bool is_worth_expanding(Model lone, const Function& definition, const OptimizeOptions& options) {
  try {
    if (is_taken_whole(lone, options.table)) {
      return false;
    }
    NameSupply names(lone);
    inline_function(*lone.graph->nodes().begin(), definition, names);
    OptimizeReport ignored;
    RuleRunner runner(options, ignored);
    runner.fold(lone);
    lower_for_tensorrt(lone, runner);
    return is_taken_whole(lone, options.table);
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

uint64_t expand_definitions(Model& model, const OptimizeOptions& options) {
  const std::unique_ptr<Inference> facts = infer_shapes(model);
  Support support(model, *facts, options.table);
  std::map<std::string, bool> verdicts;
  std::vector<std::pair<Node*, Function>> chosen;
  for (const Graph* const graph : graphs_within(*model.graph)) {
    for (Node& node : graph->nodes()) {
      std::optional<Function> definition =
          support.find_obstacle(node).empty() ? std::nullopt : definition_of(node, model, *facts);
      if (!definition) {
        continue;
      }
      const auto [verdict, is_new] = verdicts.try_emplace(form_of(node, *facts));
      if (is_new) {
        verdict->second = is_worth_expanding(alone(node, model, *facts), *definition, options);
      }
      if (verdict->second) {
        chosen.emplace_back(&node, std::move(*definition));
      }
    }
  }
  NameSupply names(model);
  for (const auto& [node, definition] : chosen) {
    inline_function(*node, definition, names);
  }
  return chosen.size();
}

}  // namespace graftwork::lowering
