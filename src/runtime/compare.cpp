#include "graftwork/runtime/compare.h"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_set>

#include "graftwork/graph/copy.h"
#include "graftwork/graph/edit.h"
#include "graftwork/graph/verify.h"
#include "graftwork/runtime/runner.h"
#include "internal/formats/tensorflow/interface.h"
#include "internal/formats/tensorflow/nodes.h"
#include "internal/graph/lookup.h"
#include "runtime/trial_sizes.h"

namespace graftwork {
namespace {

bool has_output(const Model& model, const std::string& name) {
  const Value* const value = model.graph->find_value(name);
  return value != nullptr && is_graph_output(*value);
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
void add_other_names(const Model& model, std::vector<Sample>& samples) {
  for (Sample& sample : samples) {
    for (const auto& [key, name] : model.signature_keys) {
      const Tensor* const by_key = find_tensor(sample, key);
      const Tensor* const by_name = find_tensor(sample, name);
      if ((by_key == nullptr) != (by_name == nullptr)) {
        sample.push_back(by_key != nullptr ? NamedTensor{name, *by_key}
                                           : NamedTensor{key, *by_name});
      }
    }
  }
}

std::vector<Sample> run_all(const Runner& runner, const std::vector<Sample>& inputs) {
  std::vector<Sample> results;
  for (const Sample& sample : inputs) {
    results.push_back(runner.run(sample).outputs);
  }
  return results;
}

std::vector<Divergence> find_divergences(const Model& model, const Comparison& comparison) {
  std::map<std::string_view, const TensorComparison*> mismatches;
  for (const TensorComparison& tensor : comparison.tensors()) {
    if (!tensor.matches()) {
      mismatches.emplace(tensor.name, &tensor);
    }
  }
  std::vector<Divergence> divergences;
  std::unordered_set<const Value*> after_a_mismatch;
  for (const Node* const node : model.dialect == Dialect::Onnx
                                    ? topological_order(*model.graph)
                                    : tf::execution_order(*model.graph)) {
    const bool follows = std::ranges::any_of(values_read_by(*node), [&](const Value* value) {
      return after_a_mismatch.contains(value);
    });
    for (const Value* const output : node->outputs()) {
      const auto found = output != nullptr ? mismatches.find(output->name()) : mismatches.end();
      if (found != mismatches.end() && !follows) {
        divergences.push_back(
            {output->name(), describe(*node), found->second->describe_mismatch()});
      }
      if (follows || found != mismatches.end()) {
        after_a_mismatch.insert(output);
      }
    }
  }
  return divergences;
}

}  // namespace

CompareReport compare_models(const Model& expected, const Model& actual,
                             const CompareOptions& options) {
  const Pairing pairing = pair_tensors(expected, actual, options);
  const auto open = [&](const Model& model, const std::vector<std::string>& outputs) {
    return Runner(model, {.runtime = options.runtime, .outputs = outputs, .literally = true});
  };
  CompareReport report = {.comparison = Comparison(options.tolerances)};
  std::vector<Sample> inputs;
  std::vector<Sample> wanted;
  {
    const Runner runner = open(expected, pairing.expected);
    report.warnings = run_at_trial_sizes(with_common_inputs(expected, actual), options.inputs, 1,
                                         [&](const auto& samples) {
                                           wanted = run_all(runner, samples);
                                           inputs = samples;
                                         });
  }
  add_other_names(expected, inputs);
  add_other_names(actual, inputs);
  std::vector<Sample> got = run_all(open(actual, pairing.actual), inputs);
  report.runs = inputs.size();
  std::map<std::string, std::string> expected_name;
  for (size_t index = 0; pairing.by_position && index < pairing.actual.size(); ++index) {
    expected_name.emplace(pairing.actual[index], pairing.expected[index]);
  }
  for (size_t run = 0; run < wanted.size(); ++run) {
    for (NamedTensor& output : got[run]) {
      output.name = expected_name.emplace(output.name, output.name).first->second;
    }
    report.comparison.add(wanted[run], got[run]);
  }
  if (pairing.by_position) {
    report.warnings.emplace_back("the models' outputs have other names, so they pair up in order");
  }
  std::ranges::copy(report.comparison.warnings(), std::back_inserter(report.warnings));
  if (options.layerwise) {
    report.divergences = find_divergences(actual, report.comparison);
  }
  return report;
}

}  // namespace graftwork
