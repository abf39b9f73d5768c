#include "graftwork/runtime/load_check.h"

#include <algorithm>
#include <numeric>

#include "graftwork/formats/onnx/inference.h"
#include "graftwork/graph/edit.h"
#include "graftwork/runtime/runner.h"
#include "internal/formats/onnx/schema.h"
#include "runtime/emulate.h"
#include "runtime/session_process.h"
#include "runtime/skeleton.h"

namespace graftwork {
namespace {

constexpr double kMostValuesFolded = 1 << 20;
constexpr size_t kMostNodesLoaded = 1500;    // ONNX Runtime takes about 0.3 ms to load one.
constexpr size_t kNodesPerEmulatedNode = 4;  // Each gets a Cast at each port.

/// Whether the runtime's constant folding might take much memory.
bool computes_large_tensors(Model& skeleton) {
  sort_nodes(skeleton);
  Inference types(skeleton);
  types.run();
  const auto is_large = [&](const Value* value) {
    const Shape shape = types.fact(value).type.fixed_shape().value_or(Shape());
    return value->producer() != nullptr &&
           std::accumulate(shape.begin(), shape.end(), 1.0, std::multiplies()) > kMostValuesFolded;
  };
  return std::ranges::any_of(graphs_within(*skeleton.graph), [&](const Graph* graph) {
    return std::ranges::any_of(graph->values(), is_large);
  });
}

RuntimeOptions within_memory(RuntimeOptions runtime, Model& skeleton) {
  if (computes_large_tensors(skeleton)) {
    runtime.session_entries = {{"optimization.disable_specified_optimizers", "ConstantFolding"}};
  }
  return runtime;
}

LoadCheckReport load_with(const Model& model, const RunnerOptions& options) {
  const Runner runner(model, options);
  return {.loaded = true, .runtime = runner.runtime(), .emulated = runner.emulated()};
}

/// A plugin or a custom operator is for a runtime that has it.
bool names_a_foreign_operator(const Error& refusal, const Model& model) {
  const FunctionTable functions = function_table(model);
  const auto says = [&](const std::string& text) {
    return refusal.cause().find(text) != std::string::npos;
  };
  for (const Graph* const graph : all_graphs(model)) {
    for (const Node& node : graph->nodes()) {
      if (!functions.contains(node.op) && !Schema::find(node, model.opsets) &&
          (says(":" + node.op.type + "(") || says("No Op registered for " + node.op.type + " "))) {
        return says("not a registered function/op") || says("No Op registered for");
      }
    }
  }
  return false;
}

bool is_for_another_runtime(const Error& refusal, const Model& model) {
  return refuses_version(refusal) || names_a_foreign_operator(refusal, model);
}

/// A graph without its repeats is cut through layers, which may trip the runtime's optimizer. So
/// the whole graph has the last word on a refusal.
template <typename Load>
auto confirming_refusals(const Model& model, const Load& load) {
  try {
    return load(kMostNodesLoaded);
  } catch (const Error& refusal) {
    if (model.graph->node_count() <= kMostNodesLoaded / kNodesPerEmulatedNode ||
        refusal.code() == ErrorCode::NotFound || is_for_another_runtime(refusal, model)) {
      throw;
    }
  }
  return load(SIZE_MAX);
}

LoadCheckReport load_part(const Model& model, const RuntimeOptions& asked, size_t most_nodes) {
  const RuntimeOptions runtime = {.library = asked.library, .threads = 1};
  Model skeleton = make_skeleton(model, most_nodes);
  if (narrowest_float(skeleton) == DType::BFloat16) {
    // No default session on a CPU would take it.
    skeleton = make_skeleton(model, most_nodes / kNodesPerEmulatedNode);
    LoadCheckReport report = load_with(skeleton, {.runtime = runtime, .unoptimized = true});
    report.emulated.push_back(name_of(DType::BFloat16));
    report.warnings.emplace_back(
        "ONNX Runtime's CPU provider has few bfloat16 kernels, so the result needs a GPU to load");
    return report;
  }
  const RunnerOptions options = {.runtime = within_memory(runtime, skeleton),
                                 .default_session = true};
  try {
    return load_with(skeleton, options);
  } catch (const Error& error) {
    if (!is_a_crash(error) || count_stripped(model) != 0) {
      throw;
    }
  }
  // Some of the optimizer's rules crash only where a weight is not constant, so the model decides.
  return load_with(model, {.runtime = runtime, .default_session = true});
}

LoadCheckReport load_skeleton(const Model& model, const RuntimeOptions& runtime) {
  return confirming_refusals(
      model, [&](size_t most_nodes) { return load_part(model, runtime, most_nodes); });
}

/// Why a refusal says nothing against the change; empty if it does.
std::string find_excuse(const Error& refusal, const Model& model, const LoadCheckOptions& options) {
  if (refusal.code() == ErrorCode::NotFound) {
    return refusal.cause();
  }
  if (is_for_another_runtime(refusal, model)) {
    return "it is meant for another runtime. " + refusal.cause();
  }
  if (!options.original) {
    return {};
  }
  const Model original = options.original();
  try {
    load_skeleton(original, options.runtime);
    return {};
  } catch (const Error& error) {
    return "the input does not load either. " + error.cause();
  }
}

}  // namespace

void load_as_written(const Model& model, const RuntimeOptions& runtime) {
  confirming_refusals(model, [&](size_t most_nodes) {
    Model skeleton = make_skeleton(model, most_nodes);
    const RuntimeOptions options = within_memory(runtime, skeleton);
    const SessionProcess session(to_message(skeleton), options, /*optimize=*/true);
  });
}

LoadCheckReport check_loading(const Model& model, const LoadCheckOptions& options) {
  try {
    return load_skeleton(model, options.runtime);
  } catch (const Error& refusal) {
    const std::string excuse = find_excuse(refusal, model, options);
    if (excuse.empty()) {
      throw Error(
          ErrorCode::CheckFailed,
          "the result does not load, so nothing was written; the option `no_load_check` writes it "
          "for another runtime. " +
              refusal.cause(),
          model.origin.path());
    }
    return {.warnings = {"ONNX Runtime has not checked the result: " + excuse}};
  }
}

}  // namespace graftwork
