#include "graftwork/debug/reduce.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "debug/check.h"
#include "debug/shrink.h"
#include "graftwork/graph/copy.h"
#include "internal/surgery/inline.h"

namespace graftwork {
namespace {

using namespace debug;

size_t size_of(const Model& model) { return count_nodes(all_graphs(model)); }

/// Polygraphy's users supply the tensors of every layer. If an input is missing, a name that is not
/// one is a mistake instead.
InputOptions without_inner_tensors(InputOptions inputs, const Model& model) {
  for (Sample& sample : inputs.supplied) {
    const auto is_supplied = [&](const Value* input) {
      return input->initializer() != nullptr || find_tensor(sample, input->name()) != nullptr;
    };
    if (std::ranges::all_of(model.graph->inputs(), is_supplied)) {
      std::erase_if(sample, [&](const NamedTensor& array) {
        const Value* const value = model.graph->find_value(array.name);
        return value == nullptr || !value->is_input();
      });
    }
  }
  return inputs;
}

bool has_free_sizes(const Model& model) {
  return std::ranges::any_of(model.graph->inputs(),
                             [](const Value* input) { return !input->type.fixed_shape(); });
}

/// The part with its calls inlined, and each If replaced by the branch that it takes. Nothing if it
/// has neither.
std::optional<Part> opened(const Part& part, const Trace& trace) {
  Part inner = {copy_model(part.model), part.inputs, part.has_made_up_inputs};
  Model& model = inner.model;
  NameSupply names(model);
  size_t count = 0;
  for (Node& node : model.graph->nodes()) {
    const Value* const condition = node.is("If") && node.input(0) != nullptr
                                       ? trace.model().graph->find_value(node.input(0)->name())
                                       : nullptr;
    const Tensor* const known = condition != nullptr ? trace.tensor_of(*condition) : nullptr;
    if (known == nullptr || known->element_count() != 1) {
      continue;
    }
    const char* const taken =
        known->leading_numbers(1).front() != 0 ? "then_branch" : "else_branch";
    if (const Graph* const branch = node.attribute_or<Graph*>(taken, nullptr);
        branch != nullptr && branch->outputs().size() == node.outputs().size()) {
      inline_subgraph(node, *branch, names);
      ++count;
    }
  }
  import_opsets_of_functions(model);
  count += inline_calls(model, names, [](const Node& /*call*/) { return false; });
  return count != 0 ? std::optional(std::move(inner)) : std::nullopt;
}

class Reducer {
 public:
  explicit Reducer(const ReduceOptions& options)
      : options_(&options),
        check_(
            std::visit([&](const auto& each) { return make_check(each, options); }, options.check)),
        rules_{.keeps_inputs = !options.reduces_inputs, .keeps_outputs = !options.reduces_outputs} {
    runtime_ = options.runtime;
    runtime_.before_run = [this] { show_progress(); };
  }

  ReducedModel run(const Model& model) && {
    result_.nodes_before = size_of(model);
    best_ = find_failure(model);
    std::optional<Part> inner = reduce_level({copy_model(best_.model), best_.inputs});
    while (inner && fails(*inner)) {
      inner = reduce_level(std::move(*inner));
    }
    if (!has_passed_) {
      check_->examine_itself();
    }
    const Verdict last = judge(best_);
    if (!last.fails) {
      throw Error(ErrorCode::CheckFailed,
                  "the smallest failing part passes when it is tried again, so the check does not "
                  "always give one answer: " +
                      last.reason);
    }
    if (best_.has_made_up_inputs) {
      result_.warnings.emplace_back(
          "ONNX Runtime cannot compute some tensors at the cut, so those inputs are made up");
    }
    std::ranges::copy(check_->warnings, std::back_inserter(result_.warnings));
    result_.failure = last.reason;
    result_.output = last.output;
    result_.nodes_after = size_of(best_.model);
    result_.model = std::move(best_.model);
    result_.inputs = std::move(best_.inputs);
    return std::move(result_);
  }

 private:
  void show_progress() const {
    if (const auto& show = options_->execution.on_progress) {
      show({.activity = "reducing", .done = result_.trials, .counts_bytes = false});
    }
  }

  Verdict judge(const Part& part) {
    ++result_.trials;
    show_progress();
    return check_->judge(part);
  }

  bool fails(const Part& part) { return judge(part).fails; }

  Part find_failure(const Model& model) {
    Part whole = {copy_model(model)};
    sort_nodes(whole.model);
    Inputs inputs = make_inputs(model, without_inner_tensors(options_->inputs, model));
    result_.warnings = std::move(inputs.warnings);
    Verdict verdict;
    for (Sample& sample : inputs.samples) {
      whole.inputs = std::move(sample);
      ++result_.trials;
      show_progress();
      if (verdict = check_->judge_whole(whole); verdict.fails) {
        return whole;
      }
    }
    throw Error(ErrorCode::CheckFailed,
                "does not fail, so there is nothing to reduce: " + verdict.reason);
  }

  /// Reduces the main graph of a part that fails. Returns what is inside the result, to go on with.
  std::optional<Part> reduce_level(Part failing) {
    const auto* const command = std::get_if<CommandCheck>(&options_->check);
    Trace trace(failing.model, failing.inputs, runtime_,
                command != nullptr ? std::optional(command->timeout_seconds) : std::nullopt);
    check_->prepare(trace);
    Places smallest(trace.nodes().size());
    std::iota(smallest.begin(), smallest.end(), 0);
    if (smallest.empty()) {
      return std::nullopt;
    }
    if (rules_.fixes_sizes && has_free_sizes(failing.model)) {
      // The failure may need them free.
      rules_.fixes_sizes = fails(trace.cut(smallest, rules_));
    }
    const bool had_made_up_inputs = failing.has_made_up_inputs;
    std::set<Places> passing;
    const Trial trial = [&](Places wanted) -> std::optional<Places> {
      Places places = trace.completed(std::move(wanted), rules_);
      if (places.empty() || places.size() >= smallest.size() || passing.contains(places)) {
        return std::nullopt;
      }
      Part part = trace.cut(places, rules_);
      if (!fails(part)) {
        passing.insert(std::move(places));
        return std::nullopt;
      }
      failing = std::move(part);
      return smallest = std::move(places);
    };
    if (const Node* const suspect = check_->suspect(trace)) {
      trial({trace.place_of(*suspect)});
    }
    (options_->bisects ? shrink_by_bisecting : shrink_node_by_node)(smallest, trial);

    if (passing.empty()) {
      try_neighbour(smallest, trace, passing);
    }
    has_passed_ = has_passed_ || !passing.empty();
    failing.has_made_up_inputs = failing.has_made_up_inputs || had_made_up_inputs;
    std::optional<Part> inner = opened(failing, trace);
    if (size_of(failing.model) < size_of(best_.model)) {
      best_ = std::move(failing);
      keep_nearest(passing, smallest.size(), trace);
    }
    return inner;
  }

  /// A search that goes straight to the fault has seen nothing pass, so this tries a node before
  /// it.
  void try_neighbour(const Places& failing, const Trace& trace, std::set<Places>& passing) {
    const std::vector<Value*> read = values_read_by(*trace.nodes()[failing.front()]);
    const auto computed =
        std::ranges::find_if(read, [](const Value* value) { return value->producer() != nullptr; });
    if (computed == read.end()) {
      return;
    }
    Places places = trace.completed({trace.place_of(*(*computed)->producer())}, rules_);
    if (!fails(trace.cut(places, rules_))) {
      passing.insert(std::move(places));
    }
  }

  /// The largest that is smaller than the result, or else the smallest.
  void keep_nearest(const std::set<Places>& passing, size_t size, const Trace& trace) {
    const auto nearest = std::ranges::min_element(passing, {}, [&](const Places& places) {
      return places.size() < size ? size - places.size() : places.size();
    });
    if (nearest != passing.end()) {
      result_.passing = trace.cut(*nearest, rules_).model;
    }
  }

  const ReduceOptions* options_;
  RuntimeOptions runtime_;
  std::unique_ptr<Check> check_;
  CutRules rules_;
  Part best_;
  bool has_passed_ = false;
  ReducedModel result_;
};

}  // namespace

std::filesystem::path inputs_beside(std::filesystem::path model) {
  return model.replace_extension(".inputs.json");
}

ReducedModel reduce(const Model& model, const ReduceOptions& options) {
  Reducer reducer(options);
  try {
    return std::move(reducer).run(model);
  } catch (const Error& error) {
    throw error.located(model.origin.path());
  }
}

}  // namespace graftwork
