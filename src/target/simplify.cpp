#include "target/simplify.h"

#include <algorithm>
#include <array>

#include "internal/analysis/data_dependence.h"
#include "internal/analysis/evaluation.h"
#include "internal/formats/onnx/schema.h"
#include "internal/surgery/function_bodies.h"
#include "internal/surgery/fusions.h"
#include "internal/surgery/rules.h"
#include "internal/surgery/simplifications.h"
#include "internal/target/kernels.h"
#include "internal/target/support.h"

namespace graftwork::target {
namespace {

using namespace rewrite;

// One round does nearly all. A fusion may show sizes to be equal, which a second one uses.
constexpr int kMostSimplifyingRounds = 5;

std::vector<Rule> clean_ups() {
  using namespace rules;
  return {remove_neutral_node(),       merge_casts(),  merge_reshapes(), merge_transposes(),
          remove_identity_transpose(), merge_slices(), merge_concats(),  shorten_size_arithmetic(),
          fuse_pad_into_conv(),        fuse_gemm()};
}

std::vector<Rule> fusions(const rules::FusionFilter& is_wanted) {
  using namespace rules;
  return {fuse_layer_norm(is_wanted), fuse_rms_norm(is_wanted), fuse_gelu(is_wanted),
          fuse_rotary_embedding(is_wanted)};
}

bool has_softmax(const Model& model) {
  return std::ranges::any_of(graphs_within(*model.graph), [](const Graph* graph) {
    return std::ranges::any_of(graph->nodes(), [](const Node& node) { return node.is("Softmax"); });
  });
}

/// float64 would be computed in float32. ONNX Runtime 1.24 takes 200 times as long for an Attention
/// in float16 on a CPU.
bool is_fast(Target target, const std::string& op, DType dtype) {
  const bool is_half = dtype == DType::Float16 || dtype == DType::BFloat16;
  return dtype == DType::Float32 || (is_half && (op != "Attention" || target == Target::TensorRt));
}

int64_t first_opset_with(const std::string& op, int64_t opset) {
  while (!Schema::find({.type = op}, std::array{Opset{.version = opset}})) {
    ++opset;
  }
  return opset;
}

class Simplifier {
 public:
  Simplifier(Model& model, RuleRunner& runner, std::set<int64_t>& wanted_opsets)
      : model_(&model), runner_(&runner), wanted_opsets_(&wanted_opsets) {}

  void run() {
    for (int round = 0; round < kMostSimplifyingRounds && run_round(); ++round) {
      runner_->fold(*model_);
    }
  }

 private:
  bool run_round() {
    const auto is_wanted = std::bind_front(&Simplifier::wants, this);
    bool has_fired = apply({.allows_zero_trip_loops = true},
                           {{rules::merge_common_subexpressions()},
                            {rules::transpose_in_place()},  // Before its Reshapes merge.
                            clean_ups(),
                            fusions(is_wanted),
                            {rules::merge_common_subexpressions()}});
    // A decoder splits its heads by the batch of its cache, so only names tell how many there are.
    if (has_softmax(*model_)) {
      const bool selects = has_data_dependent_sizes(*model_);
      has_fired |= apply({.trusts_names = true, .allows_zero_trip_loops = true},
                         {{rules::fuse_attention(is_wanted, selects)}});
    }
    return has_fired;
  }

  bool wants(const RuleMatch& match, const std::string& op, DType dtype) const {
    if (!is_fast(runner_->options().target, op, dtype)) {
      return false;
    }
    const int64_t opset = first_opset_with(op, match.builder().opset());
    if (opset != match.builder().opset()) {
      wanted_opsets_->insert(opset);
    }
    return opset == match.builder().opset();
  }

  /// One group of rules after another. Returns whether any fired.
  bool apply(const EvaluationOptions& how, std::vector<std::vector<Rule>> groups) {
    const OptimizeOptions& options = runner_->options();
    Evaluation facts(*model_, how);
    Support support(*model_, facts, options.table);
    const FunctionTable functions = function_table(*model_);
    is_refused_ = [&](const Node& node) {
      return !(options.target == Target::TensorRt
                   ? support.find_obstacle(node)
                   : find_missing_kernel(node, *model_, functions, facts))
                  .empty();
    };
    bool has_fired = false;
    for (std::vector<Rule>& rules : groups) {
      std::ranges::for_each(rules, [&](Rule& rule) { keep_to_the_target(rule); });
      has_fired |= runner_->apply(*model_, std::move(rules), facts);
    }
    return has_fired;
  }

  /// The rule then does not trade a node that the target takes for one that it refuses.
  void keep_to_the_target(Rule& rule) const {
    rule.rewrite = [this, rewrite = std::move(rule.rewrite)](RuleMatch& match) {
      const size_t before = match.builder().added_nodes().size();
      RuleResult result = rewrite(match);
      const bool adds_refused =
          std::ranges::any_of(std::span(match.builder().added_nodes()).subspan(before),
                              [&](const Node* node) { return is_refused_(*node); });
      return adds_refused && !is_refused_(match.root()) ? RuleResult() : result;
    };
  }

  Model* model_;
  RuleRunner* runner_;
  std::set<int64_t>* wanted_opsets_;
  std::function<bool(const Node&)> is_refused_;
};

}  // namespace

std::set<int64_t> simplify(Model& model, RuleRunner& runner) {
  std::set<int64_t> wanted_opsets;
  Simplifier(model, runner, wanted_opsets).run();
  edit_function_bodies(model, [&](Model& body) {
    runner.fold(body);
    Simplifier(body, runner, wanted_opsets).run();
  });
  return wanted_opsets;
}

std::vector<std::string> names_of_simplifications() {
  std::vector<std::string> names = {rules::merge_common_subexpressions().name,
                                    rules::transpose_in_place().name,
                                    rules::fuse_attention({}).name};
  for (const std::vector<Rule>& group : {clean_ups(), fusions({})}) {
    std::ranges::transform(group, std::back_inserter(names), &Rule::name);
  }
  return names;
}

}  // namespace graftwork::target
