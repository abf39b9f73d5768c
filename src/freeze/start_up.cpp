#include "freeze/start_up.h"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_set>

#include "freeze/vocabulary_files.h"
#include "graftwork/graph/names.h"
#include "graftwork/tensor/measure.h"
#include "internal/tensor/file_source.h"

namespace graftwork::freezing {
namespace {

using namespace tf;

bool is_drawn_at_random(const Value& value) {
  return value.producer() != nullptr &&
         std::ranges::any_of(nodes_needed_by({value.producer()}), [](const Node* node) {
           return is_any_of(*node, {"RandomUniform", "RandomStandardNormal", "TruncatedNormal"});
         });
}

void absorb_assignment(Node& variable, const Value* value, std::vector<std::string>& warnings) {
  const std::optional<Tensor> given = constant_value(value);
  const bool is_restored = variable.attribute(kRestoredValue) != nullptr;
  const Tensor restored = variable.attribute_or(kRestoredValue, Constant()).tensor;
  const std::string name = describe("variable", variable.name());
  // No value is the right one then, and the saved one is what its author had.
  if (is_restored && !given && value != nullptr && is_drawn_at_random(*value)) {
    warnings.push_back(fmt::format(
        "TensorFlow gives {} random values when it loads the model; the checkpoint's are frozen",
        name));
    return;
  }
  if (is_restored && given && restored.is_readable() &&
      (restored.shape() != given->shape() || compare_tensors(restored, *given).differing != 0)) {
    warnings.push_back(
        fmt::format("the model overwrites the checkpoint's value of {} when it is loaded, so that "
                    "is not the one frozen",
                    name));
  }
  const Error reason(ErrorCode::Unsupported,
                     "is computed when the model is loaded, so it cannot be frozen", {}, name);
  variable.set_attribute({.name = kRestoredValue,
                          .value = Constant{.tensor = given.value_or(Tensor(
                                                DType::UInt8, {}, unreadable_source(1, reason)))}});
}

Error reads_asset(const std::string& file) {
  return {ErrorCode::Unsupported, fmt::format("reads the asset '{}', which a frozen graph cannot "
                                              "carry; cut after it with the option `inputs`",
                                              file)};
}

std::vector<Node*> fillers_of(const Node& table) {
  std::vector<Node*> fillers;
  for (const Use& use : table.output(0)->uses()) {
    if (fills_table(*use.node)) {
      fillers.push_back(use.node);
    }
  }
  return fillers;
}

/// Filling a table again with the same entries does nothing, so it may happen in every run.
void make_uses_wait(Node& table) {
  const std::vector<Node*> fillers = fillers_of(table);
  Value& handle = *table.output(0);
  const Type type = type_of(handle);
  Node& filled = add_node(table.graph(), is_reference(type) ? "RefIdentity" : "Identity",
                          table.name() + "/filled", {}, {type_attribute("T", base_of(type))});
  handle.replace_uses_with(*filled.output(0));
  filled.set_input(0, &handle);
  for (Node* const filler : fillers) {
    filler->set_input(0, &handle);
    filled.add_control_input(*filler);
  }
}

bool holds_state(const Node& node) {
  const std::vector<Type> types = output_types(node).value_or(std::vector<Type>());
  const bool gives_handle =
      !types.empty() && (types[0] == Type::Resource || types[0] == reference_to(Type::String));
  return gives_handle && node.inputs().empty() && is_stateful(node) &&
         !(is_fixed_table(node) && !fillers_of(node).empty());
}

}  // namespace

StartUp::StartUp(const Model& model, Scope& scope) {
  if (model.start_up.size() > kInitializingStep) {
    const StartUpStep& step = model.start_up[kInitializingStep];
    initializer_ = step.node;
    scope.roots.insert(initializer_);
    for (const auto& [tensor, file] : step.paths) {
      const Value* const value = find_value(model, tensor);
      if (value != nullptr && value->producer() != nullptr &&
          value->producer()->outputs().size() == 1) {
        const Node& asset = replace_node(*value->producer(), "Placeholder", {},
                                         {type_attribute("dtype", Type::String)});
        assets_.push_back({asset.name(), file});
      }
    }
  }
  for (const Node& node : scope.graph->nodes()) {
    // A saver fills tables too, from a file.
    if (fills_table(node) && node.input(0)->producer() != nullptr &&
        is_fixed_table(*node.input(0)->producer())) {
      scope.roots.insert(node.name());
    }
  }
}

void StartUp::absorb(Scope& scope, Context& context) const {
  for (Node* const node : nodes_needed_by(output_nodes(*scope.graph))) {
    if (is_fixed_table(*node)) {
      for (Node* const filler : fillers_of(*node)) {
        inline_vocabulary_file(*filler, assets_);
      }
      make_uses_wait(*node);
    }
  }
  const std::vector<Node*> needed = nodes_needed_by(output_nodes(*scope.graph));
  const std::unordered_set<const Node*> is_needed(needed.begin(), needed.end());
  for (const Node* const node : nodes_needed_by({scope.graph->find_node(initializer_)})) {
    Node* const target =
        is_any_of(*node, {"Assign", "AssignVariableOp"}) ? node->input(0)->producer() : nullptr;
    if (is_needed.contains(target) && is_variable(*target)) {
      const Node* const source = node->input(1)->producer();
      if (const auto asset =
              std::ranges::find(assets_, source != nullptr ? source->name() : "", &Property::key);
          asset != assets_.end()) {
        throw reads_asset(asset->value);
      }
      absorb_assignment(*target, node->input(1), context.report.warnings);
    }
  }
  scope.roots.clear();
  remove_unneeded(scope);
}

void StartUp::require_self_contained(const Model& model) const {
  for (const auto& [node, file] : assets_) {
    if (model.graph->find_node(node) != nullptr) {
      throw reads_asset(file);
    }
  }
  for (const Graph* const graph : all_graphs(model)) {
    for (const Node& node : graph->nodes()) {
      if (holds_state(node)) {
        throw Error(
            ErrorCode::Unsupported,
            "holds state that a frozen graph cannot carry; cut after it with the option `inputs`",
            {}, describe(node));
      }
    }
  }
}

}  // namespace graftwork::freezing
