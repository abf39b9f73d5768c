#include "graftwork/freeze/freeze.h"

#include <fmt/format.h>

#include <algorithm>

#include "freeze/moving_averages.h"
#include "freeze/start_up.h"
#include "freeze/variables.h"
#include "graftwork/formats/tensorflow/check.h"
#include "graftwork/graph/names.h"
#include "internal/formats/tensorflow/interface.h"
#include "internal/graph/lookup.h"

namespace graftwork {
namespace {

using namespace freezing;

void require_tensorflow(const Model& model) {
  if (model.dialect != Dialect::TensorFlow) {
    throw Error(ErrorCode::Unsupported, "is not a TensorFlow model", model.origin.path());
  }
}

/// The other notes on a node tell where it came from, and types that TensorFlow works out again.
void clear_devices_and_notes(const Model& model) {
  for (const Graph* const graph : all_graphs(model)) {
    for (Node& node : graph->nodes()) {
      node.unmodelled.clear();
      tf::clear_device(node);
    }
  }
}

std::vector<Function*> simplify_all(Scope& scope, Context& context) {
  simplify(scope, context);
  return context.functions_used_by(*scope.graph,
                                   [&](Function& function) { simplify(function, context); });
}

/// The layers of a TensorFlow 2 model lie in functions.
void inline_if_names_need_it(Model& model, const GraphCut& cut) {
  const auto is_missing = [&](const std::string& name) {
    return find_value(model, name) == nullptr;
  };
  if (model.functions.empty() || (std::ranges::none_of(cut.outputs, is_missing) &&
                                  std::ranges::none_of(cut.inputs, is_missing, &Port::name))) {
    return;
  }
  check_tensorflow_graph(model);
  Context context(model, {});
  inline_calls(*model.graph, tf::nodes_needed_by(tf::output_nodes(*model.graph)), context);
  std::move(context).return_functions(model);
}

void warn_of_training_mode(const Model& model, std::vector<std::string>& warnings) {
  const auto is_training = [](const Node& node) {
    return node.op.type.starts_with("FusedBatchNorm") &&
           node.attribute_or<int64_t>("is_training", 1) != 0;
  };
  const Graph::NodeRange nodes = model.graph->nodes();
  const auto found = std::ranges::find_if(nodes, is_training);
  if (found != Graph::NodeRange::end() && std::ranges::none_of(nodes, tf::is_flow_control)) {
    warnings.push_back(fmt::format(
        "{} is in training mode, so it uses each batch's statistics and not the trained ones",
        describe(*found)));
  }
}

}  // namespace

void cut_graph(Model& model, const GraphCut& cut) {
  require_tensorflow(model);
  const bool keeps_outputs = cut.outputs.empty() && cut.exclude_outputs.empty();
  if (keeps_outputs && cut.inputs.empty()) {
    return;
  }
  inline_if_names_need_it(model, cut);
  std::vector<tf::Input> inputs;
  for (const Port& port : cut.inputs) {
    inputs.push_back({&require_value(model, port.name), port.type});
  }
  try {
    // First the inputs, so that "mark all" stops at them.
    const bool has_own = cut.outputs.empty() || marks_all(cut.outputs);
    tf::set_interface(
        model, inputs,
        tf::choose_outputs(model, has_own ? std::vector<std::string>() : cut.outputs));
    std::vector<tf::Input> placed;
    for (Value* const input :
         model.graph->inputs().first(std::min(inputs.size(), model.graph->inputs().size()))) {
      placed.push_back({input});
    }
    tf::set_interface(model, placed,
                      tf::choose_outputs(model, has_own ? cut.outputs : std::vector<std::string>(),
                                         cut.exclude_outputs));
  } catch (const Error& error) {
    throw error.located(model.origin.path());
  }
}

FreezeReport freeze(Model& model, const FreezeOptions& options) {
  require_tensorflow(model);
  tf::choose_outputs(model, {});
  try {
    const uint64_t nodes_before = count_nodes(all_graphs(model));
    Scope scope = {model.graph.get()};
    const StartUp start_up(model, scope);
    remove_unneeded(scope);
    check_tensorflow_graph(model);
    clear_devices_and_notes(model);

    Context context(model, options);
    inline_calls(*model.graph, tf::execution_order(*model.graph), context);
    mark_seeds(*model.graph);
    simplify_all(scope, context);
    start_up.absorb(scope, context);
    replace_variables(scope, context);
    for (Function* const function : simplify_all(scope, context)) {
      model.functions.push_back(std::move(*function));
    }
    require_no_writes(model);
    start_up.require_self_contained(model);
    model.start_up.clear();
    tf::forget_training_notes(model);

    FreezeReport report = std::move(context.report);
    report.nodes_before = nodes_before;
    report.nodes_after = count_nodes(all_graphs(model));
    warn_of_training_mode(model, report.warnings);
    return report;
  } catch (const Error& error) {
    throw error.located(model.origin.path());
  }
}

}  // namespace graftwork
