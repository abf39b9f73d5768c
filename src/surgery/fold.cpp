#include "graftwork/surgery/fold.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <ranges>

#include "graftwork/graph/edit.h"
#include "graftwork/surgery/constant_inputs.h"
#include "internal/base/text.h"
#include "internal/formats/onnx/schema.h"
#include "internal/surgery/inline.h"
#include "internal/surgery/rules.h"
#include "surgery/duplicates.h"
#include "surgery/input_shapes.h"
#include "surgery/interface.h"
#include "surgery/materialize.h"

namespace graftwork {
namespace {

using namespace surgery;

void replace_outputs(Model& model, const FoldOptions& options) {
  const std::vector<Value*> outputs =
      select_outputs(model, options.outputs, options.exclude_outputs);
  std::string failure;
  const std::vector<ValueType> types = find_types(model, outputs, options.types, failure);
  for (size_t index = 0; index < outputs.size(); ++index) {
    require_declarable(*outputs[index], types[index], !is_graph_output(*outputs[index]), failure);
  }
  model.graph->clear_outputs();
  for (size_t index = 0; index < outputs.size(); ++index) {
    model.graph->add_output(*outputs[index], types[index]);
  }
}

class FoldPass {
 public:
  FoldPass(Model& model, const FoldOptions& options, FoldReport& report)
      : model_(&model),
        options_(&options),
        report_(&report),
        names_(model),
        functions_(function_table(model)) {}

  void run() {
    const FoldOptions& options = *options_;
    remove_dead();
    if (options.constants || options.affine || options.duplicates) {
      report_->constants += hoist_constants(*model_);
    }
    remove_identities_if_asked();
    if (options.constants) {
      fold_constants();
    }
    remove_dead();
    if (options.affine) {
      fuse_affine();
      remove_dead();
    }
    if (options.duplicates) {
      report_->duplicates = merge_duplicate_constants(*model_);
    }
    list_what_is_left();
  }

 private:
  bool may_have_effects(const Node& node) const {
    return rewrite::may_have_effects(node, functions_);
  }

  void remove_dead() {
    if (options_->dead_nodes || options_->constants) {
      report_->dead_nodes += remove_dead_nodes(
          *model_->graph, [this](const Node& node) { return may_have_effects(node); });
    }
  }

  /// Folding an Identity of a weight would store the weight twice.
  void remove_identities_if_asked() {
    if (options_->identities || options_->constants) {
      const std::array rule = {options_->identities ? rules::remove_identity()
                                                    : rules::remove_identity_of_constant()};
      report_->identities += rewrite::apply_rules(*model_, rule, names_).total_fired();
    }
  }

  void simplify(Evaluation& facts) {
    const std::vector shape_rules = {rules::make_reshape_static(), rules::forward_equal_shape()};
    std::vector all_rules = shape_rules;
    if (options_->identities) {
      all_rules.push_back(rules::remove_no_op());
    }
    rewrite::RewriteReport done = rewrite::apply_rules(*model_, all_rules, names_, facts);
    for (const rules::Rule& rule : shape_rules) {
      report_->shapes += done.fired[rule.name];
    }
    report_->identities += done.total_fired() - report_->shapes;
    report_->dead_nodes += done.dead_nodes;
  }

  /// A rewrite takes the last node of its chain. The others die, and so does the old layer, for
  /// which there is a new one.
  void fuse_affine() {
    report_->affine =
        rewrite::apply_rules(*model_, std::array{rules::fuse_affine()}, names_).dead_nodes;
  }

  void fold_constants() {
    const EvaluationOptions how = {.reads_shapes = options_->shapes,
                                   .allows_zero_trip_loops = true,
                                   .runtime = options_->types.runtime};
    auto facts = std::make_unique<Evaluation>(*model_, how);
    while (const size_t count = inline_taken_branches(*model_, *facts, names_)) {
      report_->branches += count;
      facts.reset();
      remove_dead();
      remove_identities_if_asked();
      facts = std::make_unique<Evaluation>(*model_, how);
    }
    simplify(*facts);
    remove_dead();
    const auto chosen = choose_nodes_to_fold(*model_, *facts, options_->size_limit);
    report_->constants += materialize(*model_->graph, *facts, chosen);
    note_obstacles(*facts);
  }

  void note_obstacles(const Evaluation& facts) {
    for (const Graph* const graph : graphs_within(*model_->graph)) {
      for (const Node& node : graph->nodes()) {
        std::string reason = facts.obstacle(node);
        if (is_evaluated(node, facts)) {
          reason = options_->size_limit
                       ? "has a result over the option `fold_size_threshold`"
                       : "would make the model larger; see the option `fold_size_threshold`";
        }
        if (!reason.empty() && !is_quantization(node.op)) {
          reasons_.emplace(&node, std::move(reason));
        }
      }
    }
    if (const std::string failure = facts.runtime_failure(); !failure.empty()) {
      report_->warnings.push_back("some constants were not folded: " + failure);
    }
  }

  void list_what_is_left() {
    for (const Graph* const graph : graphs_within(*model_->graph)) {
      for (const Node& node : graph->nodes()) {
        if (may_have_effects(node) && std::ranges::all_of(node.outputs(), is_unused)) {
          report_->left.push_back({describe(node), "is unused, but may have side effects"});
        } else if (const auto found = reasons_.find(&node); found != reasons_.end()) {
          report_->left.push_back({describe(node), found->second});
        }
      }
    }
  }

  Model* model_;
  const FoldOptions* options_;
  FoldReport* report_;
  NameSupply names_;
  FunctionTable functions_;
  std::unordered_map<const Node*, std::string> reasons_;
};

}  // namespace

FoldReport fold(Model& model, const FoldOptions& options) {
  if (!options.types.runtime.library.empty()) {
    load_runtime(options.types.runtime);  // One that was named must not be done without.
  }
  try {
    prepare_for_surgery(model);
    FoldReport report = {.nodes_before = count_nodes(graphs_within(*model.graph))};
    FunctionSweeper functions(model);
    if (!options.outputs.empty() || !options.exclude_outputs.empty()) {
      replace_outputs(model, options);
      report.dead_nodes =
          options.dead_nodes || options.constants ? remove_dead_nodes(*model.graph) : 0;
    }
    if (!options.input_shapes.empty()) {
      override_input_shapes(model, options, report);
    }
    report.constant_inputs = make_inputs_constant(model, options.constant_inputs);
    FoldPass(model, options, report).run();
    functions.sweep();
    report.nodes_after = count_nodes(graphs_within(*model.graph));
    return report;
  } catch (const Error& error) {
    throw error.located(model.origin.path());
  }
}

}  // namespace graftwork
