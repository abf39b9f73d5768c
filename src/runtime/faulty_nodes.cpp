#include "runtime/faulty_nodes.h"

#include <algorithm>
#include <map>
#include <set>
#include <unordered_set>

#include "graftwork/graph/copy.h"
#include "graftwork/graph/edit.h"
#include "graftwork/graph/verify.h"
#include "graftwork/runtime/runner.h"
#include "internal/formats/onnx/schema.h"
#include "internal/formats/tensorflow/attributes.h"
#include "internal/formats/tensorflow/interface.h"
#include "internal/formats/tensorflow/nodes.h"
#include "runtime/emulate.h"

namespace graftwork {
namespace {

constexpr double kMaskFrom = 1e30;

/// With `first_only`, those that are not computed from another mismatch.
std::vector<Divergence> list_mismatches(const Model& model, const Comparison& comparison,
                                        bool first_only) {
  std::map<std::string_view, const TensorComparison*> mismatches;
  for (const TensorComparison& tensor : comparison.tensors()) {
    if (!tensor.matches()) {
      mismatches.emplace(tensor.name, &tensor);
    }
  }
  std::vector<Divergence> divergences;
  std::unordered_set<const Value*> after_a_mismatch;
  const auto is_after_one = [&](const Value* value) { return after_a_mismatch.contains(value); };
  for (const Node* const node : model.dialect == Dialect::Onnx
                                    ? topological_order(*model.graph)
                                    : tf::execution_order(*model.graph)) {
    const bool follows = first_only && std::ranges::any_of(values_read_by(*node), is_after_one);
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

Value& add_feed(Model& model, const Value& value, DType dtype, NameSupply& names) {
  if (model.dialect == Dialect::Onnx) {
    return model.graph->add_input(names.fresh(value.name() + "_reference"), {.dtype = dtype});
  }
  const Attribute type = tf::type_attribute("dtype", tf::from_dtype(dtype));
  return *tf::add_node(*model.graph, "Placeholder", "reference", {}, {type}).output(0);
}

/// Has the readers of each of these tensors read a new input. Returns the inputs' names, by tensor.
std::map<std::string, std::string> cut_after(Model& model, const Sample& tensors) {
  NameSupply names(model);
  std::map<std::string, std::string> feeds;
  for (const auto& [name, tensor] : tensors) {
    Value* const value = model.graph->find_value(name);
    if (value == nullptr || value->producer() == nullptr) {
      continue;
    }
    Value& feed = add_feed(model, *value, tensor.dtype(), names);
    feeds.emplace(name, feed.name());
    for (const Use& use : std::vector(value->uses().begin(), value->uses().end())) {
      if (use.node != &model.graph->results()) {
        use.node->set_input(use.slot, &feed);
      }
    }
  }
  return feeds;
}

/// Runs each node on the reference's tensors, but for those in `uncut`.
Comparison compare_in_isolation(const Model& model, const std::vector<TrialRun>& reference,
                                const std::set<std::string>& uncut, const CompareOptions& options) {
  RunnerOptions running = {.runtime = options.runtime, .unoptimized = true};
  for (const NamedTensor& output : reference.front().outputs) {
    if (model.graph->find_value(output.name) != nullptr) {
      running.outputs.push_back(output.name);
    }
  }
  // A run shows the model's own types, which may not be the reference's.
  Sample own = Runner(model, running).run(reference.front().inputs).outputs;
  std::erase_if(own, [&](const NamedTensor& tensor) { return uncut.contains(tensor.name); });
  Model cut = copy_model(model);
  const std::map<std::string, std::string> feeds = cut_after(cut, own);
  const Runner runner(cut, running);
  Comparison comparison(options.tolerances);
  for (auto [inputs, outputs] : reference) {
    for (const auto& [name, tensor] : outputs) {
      if (feeds.contains(name)) {
        inputs.push_back({feeds.at(name), tensor});
      }
    }
    comparison.add(outputs, runner.run(inputs).outputs);
  }
  return comparison;
}

using StatisticsByName = std::map<std::string, Statistics>;

StatisticsByName summarize_all(const Runner& runner, const Sample& inputs) {
  StatisticsByName summaries;
  for (const Sample& sample : {inputs, runner.run(inputs).outputs}) {
    for (const auto& [name, tensor] : sample) {
      summaries.emplace(name, summarize_tensor(tensor));
    }
  }
  return summaries;
}

const Node* first_overflow(const Model& model, const StatisticsByName& own,
                           const StatisticsByName& original) {
  const auto values_of = [&](const Value* value, const StatisticsByName& summaries) {
    if (value == nullptr) {
      return Statistics();
    }
    const auto found = summaries.find(value->name());
    if (found != summaries.end()) {
      return found->second;
    }
    const std::optional<Tensor> constant = fixed_tensor(*value, model);
    return constant ? summarize_tensor(*constant) : Statistics();
  };
  const auto is_finite = [](const Statistics& values) {
    return values.nans + values.infinities == 0;
  };
  const auto overflows = [&](const Value* output) {
    return !is_finite(values_of(output, own)) && is_finite(values_of(output, original));
  };
  // A mask may well become infinite, so it is blamed only if nothing else is.
  const Node* mask = nullptr;
  for (const Node* const node : topological_order(*model.graph)) {
    const auto read = [&](const Value* input) { return values_of(input, own); };
    if (std::ranges::none_of(node->outputs(), overflows) ||
        !std::ranges::all_of(values_read_by(*node), is_finite, read)) {
      continue;
    }
    if (read(node->input(0)).min > -kMaskFrom) {
      return node;
    }
    mask = mask != nullptr ? mask : node;
  }
  return mask;
}

}  // namespace

std::vector<Divergence> find_divergences(const Model& model, const std::vector<TrialRun>& reference,
                                         const Comparison& comparison,
                                         const CompareOptions& options) {
  if (comparison.matches()) {
    return {};
  }
  // A tensor of another shape may be a fault like any other, or be laid out otherwise on purpose.
  std::set<std::string> reshaped;
  for (const TensorComparison& tensor : comparison.tensors()) {
    if (!tensor.fault.empty()) {
      reshaped.insert(tensor.name);
    }
  }
  for (const std::set<std::string>& uncut : std::set{std::set<std::string>(), reshaped}) {
    try {
      std::vector<Divergence> faults = list_mismatches(
          model, compare_in_isolation(model, reference, uncut, options), /*first_only=*/false);
      if (!faults.empty()) {
        return faults;
      }
    } catch (const Error&) {
      continue;
    }
  }
  return list_mismatches(model, comparison, /*first_only=*/true);
}

std::string find_overflow(const Model& model, const Model* original,
                          const std::vector<TrialRun>& runs, const RuntimeOptions& runtime) try {
  if (model.dialect != Dialect::Onnx || narrowest_float(model) == DType::Float32) {
    return {};
  }
  const RunnerOptions options = {.runtime = runtime, .outputs = {"mark all"}, .unoptimized = true};
  const auto summarize_runs = [&](const Model& each) {
    const Runner runner(each, options);
    std::vector<StatisticsByName> summaries;
    for (const TrialRun& run : runs) {
      summaries.push_back(summarize_all(runner, run.inputs));
    }
    return summaries;
  };
  const std::vector<StatisticsByName> expected =
      original != nullptr ? summarize_runs(*original) : std::vector<StatisticsByName>(runs.size());
  const std::vector<StatisticsByName> own = summarize_runs(model);
  for (size_t index = 0; index < runs.size(); ++index) {
    if (const Node* const node = first_overflow(model, own[index], expected[index])) {
      return describe(*node);
    }
  }
  return {};
} catch (const Error&) {
  return {};  // The mismatch itself is still worth reporting.
}

}  // namespace graftwork
