#include "graftwork/runtime/compare.h"

#include <algorithm>
#include <unordered_set>

#include "graftwork/graph/copy.h"
#include "graftwork/graph/edit.h"
#include "graftwork/runtime/runner.h"
#include "internal/formats/tensorflow/interface.h"
#include "internal/graph/lookup.h"
#include "runtime/faulty_nodes.h"
#include "runtime/trials.h"

namespace graftwork {
namespace {

bool has_output(const Model& model, const std::string& name) {
  const Value* const value = model.graph->find_value(name);
  return value != nullptr && is_graph_output(*value);
}

bool rounds_to_whole_numbers(const Node& node) { return node.is("Ceil") || node.is("Floor"); }

/// The values that a Ceil or Floor takes, where weights have a part in them. The rounding would
/// hide a fault in those weights for most inputs, as with a speech model's durations.
std::vector<std::string> unrounded_results(const Graph& graph) {
  std::unordered_set<const Value*> learned;
  const auto is_learned = [&](const Value* value) {
    const Constant* const weight = value->initializer();
    return learned.contains(value) || (weight != nullptr && weight->tensor.shape().size() >= 2);
  };
  std::vector<std::string> names;
  for (const Node& node : graph.nodes()) {
    if (node.is("Shape") || node.is("Size") ||
        std::ranges::none_of(values_read_by(node), is_learned)) {
      continue;
    }
    if (rounds_to_whole_numbers(node)) {
      names.push_back(node.input(0)->name());
    } else {
      learned.insert(node.outputs().begin(), node.outputs().end());
    }
  }
  return names;
}

/// The names to ask each model for, pair by pair. The second list may stop short.
struct Pairing {
  std::vector<std::string> expected;
  std::vector<std::string> actual;
  bool by_position = false;
};

Pairing pair_tensors(const Model& expected, const Model& actual, const CompareOptions& options) {
  const bool takes_all = options.layerwise || marks_all(options.outputs);
  const std::vector<std::string> asked =
      takes_all && options.outputs.empty() ? std::vector<std::string>{"mark all"} : options.outputs;
  Pairing pairing;
  std::vector<std::string> missing;
  for (const Value* const value : tf::choose_outputs(expected, asked, options.exclude_outputs)) {
    const std::string& name = value->name();
    if (actual.graph->find_value(name) != nullptr) {
      pairing.expected.push_back(name);
      pairing.actual.push_back(name);
    } else if (!marks_all(asked) || is_graph_output(*value)) {
      missing.push_back(name);
    }
  }
  // Two exporters seldom agree on names.
  const std::span<Value* const> outputs = actual.graph->outputs();
  pairing.by_position = options.outputs.empty() && missing.size() == outputs.size() &&
                        std::ranges::none_of(outputs, [&](const Value* output) {
                          return has_output(expected, output->name());
                        });
  if (asked.empty() && missing.empty()) {
    const std::vector<std::string> theirs = unrounded_results(*actual.graph);
    for (const std::string& name : unrounded_results(*expected.graph)) {
      if (std::ranges::count(theirs, name) != 0 &&
          std::ranges::count(pairing.expected, name) == 0 &&
          std::ranges::count(options.exclude_outputs, name) == 0) {
        pairing.expected.push_back(name);
        pairing.actual.push_back(name);
      }
    }
  }
  for (size_t index = 0; index < missing.size(); ++index) {
    pairing.expected.push_back(missing[index]);
    if (pairing.by_position) {
      pairing.actual.push_back(outputs[index]->name());
    }
  }
  return pairing;
}

void fix_sizes_like(const ValueType& other, ValueType& type) {
  const std::vector<Dimension> theirs = other.shape.value_or(std::vector<Dimension>());
  if (!type.shape || type.shape->size() != theirs.size()) {
    return;
  }
  size_t axis = 0;
  for (Dimension& dimension : *type.shape) {
    dimension = !dimension.is_fixed() && theirs[axis].is_fixed() ? theirs[axis] : dimension;
    ++axis;
  }
}

/// The first model, with the sizes fixed that only the second one fixes.
Model with_common_inputs(const Model& expected, const Model& actual) {
  Model common = copy_model(expected);
  for (Value* const input : common.graph->inputs()) {
    const Value* const other = actual.graph->find_value(input->name());
    if (other != nullptr) {
      fix_sizes_like(other->type, input->type);
    }
  }
  return common;
}

/// A SavedModel's conversion knows its inputs by their keys.
void add_other_names(const Model& model, Sample& sample) {
  for (const auto& [key, name] : model.signature_keys) {
    const Tensor* const by_key = find_tensor(sample, key);
    const Tensor* const by_name = find_tensor(sample, name);
    if ((by_key == nullptr) != (by_name == nullptr)) {
      sample.push_back(by_key != nullptr ? NamedTensor{name, *by_key} : NamedTensor{key, *by_name});
    }
  }
}

void compare_runs(const Runner& runner, const Pairing& pairing, const std::vector<TrialRun>& runs,
                  Comparison& comparison) {
  std::map<std::string, std::string> expected_name;
  for (size_t index = 0; pairing.by_position && index < pairing.actual.size(); ++index) {
    expected_name.emplace(pairing.actual[index], pairing.expected[index]);
  }
  for (const auto& [inputs, expected] : runs) {
    Sample actual = runner.run(inputs).outputs;
    for (NamedTensor& output : actual) {
      output.name = expected_name.emplace(output.name, output.name).first->second;
    }
    comparison.add(expected, actual);
  }
}

}  // namespace

CompareReport compare_models(const Model& expected, const Model& actual,
                             const CompareOptions& options) {
  const Pairing pairing = pair_tensors(expected, actual, options);
  const auto open = [&](const Model& model, const std::vector<std::string>& outputs) {
    return Runner(model, {.runtime = options.runtime, .outputs = outputs, .unoptimized = true});
  };
  Trials trials = run_trials(with_common_inputs(expected, actual), options.inputs,
                             [&] { return evaluator_of(open(expected, pairing.expected)); });
  for (TrialRun& run : trials.runs) {
    add_other_names(expected, run.inputs);
    add_other_names(actual, run.inputs);
  }
  CompareReport report = {.comparison = Comparison(options.tolerances),
                          .runs = trials.runs.size(),
                          .warnings = std::move(trials.warnings),
                          .sizes = std::move(trials.sizes)};
  {
    const Runner runner = open(actual, pairing.actual);
    compare_runs(runner, pairing, trials.runs, report.comparison);
    std::ranges::copy(runner.warnings(), std::back_inserter(report.warnings));
  }
  if (pairing.by_position) {
    report.warnings.emplace_back("the models' outputs have other names, so they pair up in order");
  }
  std::ranges::copy(report.comparison.warnings(), std::back_inserter(report.warnings));
  if (options.layerwise) {
    report.divergences = find_divergences(actual, trials.runs, report.comparison, options);
  }
  if (!report.comparison.matches()) {
    report.overflowing_node = find_overflow(actual, &expected, trials.runs, options.runtime);
  }
  return report;
}

}  // namespace graftwork
