#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <unordered_set>

#include "graftwork/graph/copy.h"
#include "graftwork/surgery/opset.h"
#include "internal/base/text.h"
#include "internal/formats/onnx/schema.h"
#include "internal/formats/onnx/versions.h"
#include "internal/rewrite/matching/constants.h"
#include "internal/rewrite/rewriter.h"
#include "internal/surgery/function_bodies.h"
#include "internal/surgery/inline.h"
#include "surgery/casting/typed_model.h"
#include "surgery/interface.h"
#include "surgery/opsets/revisions.h"
#include "surgery/opsets/substitutes.h"

namespace graftwork {
namespace opsets {
namespace {

using namespace rewrite;

constexpr int64_t kOldestTarget = 7;               // ONNX Runtime loads nothing older.
constexpr int64_t kFirstWithIntegerConstants = 9;  // A function has no initializers.
constexpr int64_t kFirstWithoutExperimentalOperators = 10;
constexpr int64_t kFirstWithNegativeAxes = 11;
constexpr int64_t kFirstWithPlainConstants = 12;

std::optional<Schema> schema_at(const Operator& op, int64_t opset) {
  return Schema::find(op, std::array{Opset{.version = opset}});
}

void count_axes_from_front(NodeForm& form) {
  const auto from_front = [&](int64_t axis) {
    const int64_t added =
        form.type == "Unsqueeze" ? std::ssize(form.get("axes", Integers())) : int64_t{0};
    return axis < 0 ? axis + form.input(0).rank() + added : axis;
  };
  if (form.get<int64_t>("axis", 0) < 0 && form.type != "OneHot") {
    form.set("axis", from_front(form.get<int64_t>("axis", 0)));
  }
  if (Integers axes = form.get("axes", Integers()); !axes.empty()) {
    std::ranges::transform(axes, axes.begin(), from_front);
    form.set("axes", std::move(axes));
  }
}

/// An attribute that a revision adds has a default that keeps the old meaning.
void drop_newer_attributes(NodeForm& form, const Schema& source, const Schema& target) {
  form.remove("consumed_inputs");  // A hint from before opset 6.
  for (const Attribute& attribute : Attributes(form.attributes)) {
    if (target.attribute_kind(attribute.name)) {
      continue;
    }
    const std::optional<AttributeValue> usual = source.attribute_default(attribute.name);
    if (!usual || !matching::fits_attribute(*usual, attribute.value, 0)) {
      throw unsupported(
          fmt::format("has {}={}", attribute.name, matching::format_value(attribute.value)));
    }
    form.remove(attribute.name);
  }
}

/// Converts a model's graph and its subgraphs.
class GraphConverter {
 public:
  GraphConverter(Model& model, int64_t opset, OpsetReport& report)
      : model_(&model),
        crossing_{find_opset_version(model.opsets, "").value_or(opset), opset},
        report_(&report),
        names_(model) {}

  void run() {
    const bool is_downgrade = crossing_.to < crossing_.from;
    if (is_downgrade) {
      report_->rewritten_nodes += expand_newer_operators(*model_, crossing_.to, names_);
    }
    for (const Graph* const graph : graphs_within(*model_->graph)) {
      for (const Node& node : graph->nodes()) {
        if (needs_rewriting(node)) {
          pending_.insert(&node);
        }
      }
    }
    if (pending_.empty() && !is_downgrade) {
      set_opset();
      return;
    }
    Evaluation facts(*model_, {.allows_zero_trip_loops = true});
    complete_types(facts);
    set_opset();
    const Rule rule = {.name = "convert-opset",
                       .pattern = AnyNode(),
                       .rewrite = [this](RuleMatch& match) { return convert(match); }};
    apply_rules(*model_, {&rule, 1}, names_, facts);
    if (is_downgrade) {
      require_valid_types(facts);
    }
  }

 private:
  Error refusal(const Node& node, const std::string& cause) const {
    return {ErrorCode::InvalidInput,
            fmt::format("cannot be converted to opset {}: it {}; choose another opset",
                        crossing_.to, cause),
            {},
            describe(node)};
  }

  /// Throws for a node that no rewriting helps.
  bool needs_rewriting(const Node& node) const {
    const Operator op = unhidden(node.op);
    if (!is_default_domain(op.domain) || names_a_plugin(node)) {
      return false;
    }
    const std::optional<Schema> source = schema_at(op, crossing_.from);
    const std::optional<Schema> target = schema_at(op, crossing_.to);
    if (!source && crossing_.to > crossing_.from &&
        crossing_.passes(kFirstWithoutExperimentalOperators)) {
      throw refusal(node, "is not a standard operator");
    }
    if (!source || source == target) {
      return false;
    }
    const auto is_known = [&](const Attribute& each) {
      return target->attribute_kind(each.name).has_value();
    };
    const bool changes =
        !target || target->is_deprecated() || !revisions_of(op.type, crossing_).empty() ||
        !std::ranges::all_of(node.attributes(), is_known) ||
        (crossing_.to < kFirstWithNegativeAxes &&
         (node.is("Constant") || target->attribute_kind("axis") || target->attribute_kind("axes")));
    if (changes && op != node.op) {
      throw refusal(node, "has an attribute that is up to its function's caller");
    }
    return changes;
  }

  /// Inference finds no types behind ONNX Runtime's own operators.
  void complete_types(Evaluation& facts) const {
    std::optional<casting::TypedModel> types;
    for (const Node* const node : pending_) {
      const Value* const input = node->input(0);
      if (input != nullptr && !facts.fact(input).type.is_known()) {
        facts.assume(*input, {.dtype = (types ? *types : types.emplace(*model_)).dtype_of(input)});
      }
    }
  }

  void set_opset() {
    for (Opset& each : model_->opsets) {
      each.version = is_default_domain(each.domain) ? crossing_.to : each.version;
    }
  }

  void revise(NodeForm& form) const {
    const Node& node = *form.node;
    const std::optional<Schema> source = schema_at(node.op, crossing_.from);
    if (const auto constant = constant_of(node);
        constant && crossing_.to < kFirstWithPlainConstants) {
      form.results = {form.builder->constant(constant->tensor, node.output(0)->name())};
    }
    if (const Substitute substitute = substitute_for(node);
        substitute != nullptr && !schema_at(node.op, crossing_.to)) {
      substitute(form);
    }
    for (const Revision* const revision : revisions_of(node.op.type, crossing_)) {
      if (form.results.empty()) {
        (crossing_.to > crossing_.from ? revision->upgrade : revision->downgrade)(form);
      }
    }
    if (!form.results.empty()) {
      return;
    }
    const std::optional<Schema> target = schema_at({.type = form.type}, crossing_.to);
    if (!source || !target || target->is_deprecated()) {
      throw unsupported("is an operator that this opset lacks");
    }
    drop_newer_attributes(form, *source, *target);
    if (crossing_.to < kFirstWithNegativeAxes) {
      count_axes_from_front(form);
    }
  }

  void warn_once(const Node& node, const std::string& effect) {
    if (std::ranges::none_of(report_->warnings,
                             [&](const std::string& each) { return each.ends_with(effect); })) {
      report_->warnings.push_back(fmt::format("{} and its like {}", describe(node), effect));
    }
  }

  RuleResult convert(RuleMatch& match) {
    const Node& node = match.root();
    if (pending_.erase(&node) == 0) {
      return {};
    }
    try {
      NodeForm form(match, crossing_);
      revise(form);
      if (form.loses_empty_tensors) {
        warn_once(node, fmt::format("may now fail on an empty tensor, which opset {} cannot "
                                    "reshape to computed sizes",
                                    crossing_.to));
      }
      if (!form.runtime_fault.empty()) {
        warn_once(node, "may give other results: " + form.runtime_fault);
      }
      if (!subgraphs_of(node).empty()) {
        return {};
      }
      Exprs results = form.build();
      results.resize(node.outputs().size());
      // A node that hands on its input would stay as it is where an output needs it.
      if (std::ranges::count(node.inputs(), results.front().value()) != 0) {
        results.front() = op("Identity", {results.front()});
      }
      ++report_->rewritten_nodes;
      return results;
    } catch (const Error& error) {
      throw refusal(node, error.cause());
    }
  }

  void require_valid_types(const Inference& before) const {
    std::unordered_set<const Node*> failed_before;
    for (const InferenceFailure& failure : before.failures()) {
      failed_before.insert(failure.node);
    }
    Inference after(*model_);
    after.run();
    for (const auto& [node, cause] : after.failures()) {
      if (!failed_before.contains(node) && is_default_domain(node->op.domain)) {
        throw refusal(*node, "would be invalid there: " + cause);
      }
    }
  }

  Model* model_;
  Crossing crossing_;
  OpsetReport* report_;
  NameSupply names_;
  std::unordered_set<const Node*> pending_;
};

/// The oldest IR version that has what the model needs besides its opset.
int64_t format_version_needed(const Model& model, int64_t opset) {
  int64_t version = std::max(format_version_for(opset), std::min<int64_t>(model.format_version, 4));
  version = std::max<int64_t>(version, all_sparse_constants(model).empty() ? 0 : 6);
  for (const Function& function : model.functions) {
    version = std::max<int64_t>(version, function.defaults.empty() ? 8 : 9);
    version = std::max<int64_t>(version, function.id.overload.empty() ? 0 : 10);
  }
  return version;
}

void convert_bodies(Model& model, int64_t opset, OpsetReport& report) {
  edit_function_bodies(model, [&](Model& body) { GraphConverter(body, opset, report).run(); });
}

/// A function's node may need what only a call knows, such as an attribute or a constant.
bool can_convert_bodies(const Model& model, int64_t opset) {
  Model trial = copy_model(model);
  try {
    OpsetReport ignored;
    convert_bodies(trial, opset, ignored);
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace
}  // namespace opsets

void check_opset(int64_t opset) {
  if (opset < opsets::kOldestTarget || opset > newest_known_opset()) {
    throw Error(ErrorCode::InvalidArgument,
                fmt::format("a model can be converted to the opsets from {} to {}, not {}",
                            opsets::kOldestTarget, newest_known_opset(), opset));
  }
}

OpsetReport convert_opset(Model& model, int64_t opset) {
  check_opset(opset);
  try {
    surgery::prepare_for_surgery(model);
    OpsetReport report = {.from = find_opset_version(model.opsets, "").value_or(0), .to = opset};
    if (!model.functions.empty() &&
        (opset < opsets::kFirstWithIntegerConstants || !opsets::can_convert_bodies(model, opset))) {
      NameSupply names(model);
      import_opsets_of_functions(model);
      report.inlined_calls = inline_calls(model, names, names_a_plugin);
      const FunctionTable called = functions_called_by(*model.graph, function_table(model));
      std::erase_if(model.functions,
                    [&](const Function& each) { return !called.contains(each.id); });
    }
    // The functions' inputs are inferred first, while the callers have their old opset.
    opsets::convert_bodies(model, opset, report);
    if (!find_opset_version(model.opsets, "")) {
      model.opsets.push_back({.version = opset});
    }
    opsets::GraphConverter(model, opset, report).run();
    const int64_t needed = opsets::format_version_needed(model, opset);
    if (needed > model.format_version) {
      separate_initializers_from_inputs(model);
    }
    model.format_version = opset < report.from ? needed : std::max(model.format_version, needed);
    return report;
  } catch (const Error& error) {
    throw error.located(model.origin.path());
  }
}

}  // namespace graftwork
