#include "runtime/reference.h"

#include <fmt/format.h>

#include <algorithm>

#include "graftwork/graph/copy.h"
#include "graftwork/graph/edit.h"
#include "internal/graph/lookup.h"

namespace graftwork {
namespace {

Model with_inputs_of(const Model& changed, const Model& original) {
  Model reference = copy_model(original);
  bool is_reshaped = false;
  for (const Value* const input : changed.graph->inputs()) {
    Value& own = require_value(reference, input->name());
    if (own.is_input() &&
        format_type({.shape = own.type.shape}) != format_type({.shape = input->type.shape})) {
      own.type.shape = input->type.shape;
      is_reshaped = true;
    }
  }
  if (is_reshaped) {
    forget_inner_shapes(*reference.graph);
  }
  return reference;
}

struct FreedDimension {
  std::string input;
  size_t axis = 0;
  std::string symbol;
  int64_t old_size = 0;
};

std::vector<FreedDimension> freed_dimensions(const Model& original, const Model& changed) {
  std::vector<FreedDimension> freed;
  for (const Value* const input : changed.graph->inputs()) {
    const Value& old = require_value(original, input->name());
    const std::vector<Dimension> before = old.type.shape.value_or(std::vector<Dimension>());
    const std::vector<Dimension> after = input->type.shape.value_or(std::vector<Dimension>());
    for (size_t axis = 0; old.is_input() && axis < std::min(before.size(), after.size()); ++axis) {
      if (before[axis].is_fixed() && !after[axis].is_fixed()) {
        freed.push_back({old.name(), axis, after[axis].symbol, before[axis].size.value_or(0)});
      }
    }
  }
  return freed;
}

/// Twice the size, on each axis that goes with the freed one. A multiple suits most strides.
std::map<std::string, Shape> doubled_shapes(const Sample& inputs, const FreedDimension& freed,
                                            const Model& model) {
  std::map<std::string, Shape> shapes;
  for (const auto& [name, tensor] : inputs) {
    Shape& shape = shapes[name] = tensor.shape();
    const auto declared = require_value(model, name).type.shape.value_or(std::vector<Dimension>());
    for (size_t axis = 0; axis < declared.size(); ++axis) {
      if (!declared[axis].is_fixed() && declared[axis].symbol == freed.symbol &&
          (axis == freed.axis || !freed.symbol.empty())) {
        shape[axis] = std::max<int64_t>(2 * shape[axis], 1);
      }
    }
  }
  return shapes;
}

/// The original gives the inner tensors that the changed model takes as inputs.
void move_cut_tensors_to_inputs(const Model& changed, TrialRun& run) {
  for (NamedTensor& tensor : std::exchange(run.outputs, {})) {
    const Value* const value = changed.graph->find_value(tensor.name);
    const bool is_input = value != nullptr && value->is_input();
    if (is_input) {
      run.inputs.push_back(tensor);
    }
    if (!is_input || is_graph_output(*value)) {
      run.outputs.push_back(std::move(tensor));
    }
  }
}

}  // namespace

Reference::Reference(const Model& original, const Model& changed, const VerifyOptions& options)
    : model_(with_inputs_of(changed, original)),
      original_(&original),
      changed_(&changed),
      options_(&options) {}

Evaluator Reference::open(RunnerOptions options) const {
  options.runtime = options_->runtime;
  for (const Value* const output : changed_->graph->outputs()) {
    options.outputs.push_back(output->name());
  }
  for (const Value* const input : changed_->graph->inputs()) {
    if (!require_value(model_, input->name()).is_input()) {
      options.outputs.push_back(input->name());
    }
  }
  return [evaluate = evaluator_of({model_, options}), changed = changed_](const Sample& inputs) {
    Sample outputs = evaluate(inputs);
    for (const auto& [name, tensor] : outputs) {
      const Value* const value = changed->graph->find_value(name);
      if (value != nullptr && value->is_input() && !value->type.admits(tensor.shape())) {
        throw Error(ErrorCode::InvalidInput,
                    fmt::format("'{}' then has shape {}", name, format_shape(tensor.shape())));
      }
    }
    return outputs;
  };
}

Evaluator Reference::open_optimized() const { return open({.default_session = true}); }

void Reference::vary_freed_dimensions(const Evaluator& evaluate, Trials& trials) const {
  for (const FreedDimension& freed : freed_dimensions(*original_, *changed_)) {
    const auto has_the_old_size = [&](const TrialRun& run) {
      const Tensor* const input = find_tensor(run.inputs, freed.input);
      return input != nullptr && input->shape().at(freed.axis) == freed.old_size;
    };
    if (!std::ranges::all_of(trials.runs, has_the_old_size)) {
      continue;
    }
    const InputOptions doubled = {
        .shapes = doubled_shapes(trials.runs.front().inputs, freed, model_),
        .ranges = options_->inputs.ranges,
        .seed = options_->inputs.seed};
    const Sample inputs = make_inputs(model_, doubled).samples.front();
    try {
      trials.add({inputs, evaluate(inputs)});
    } catch (const Error& error) {
      throw Error(ErrorCode::CheckFailed,
                  fmt::format("axis {} is not really free: it runs only at {}, so nothing was "
                              "written. {}",
                              freed.axis, freed.old_size, error.cause()),
                  model_.origin.path(), describe("input", freed.input));
    }
  }
}

Trials Reference::run_trials() const {
  Evaluator evaluate;
  Trials trials = graftwork::run_trials(model_, options_->inputs, [&] {
    evaluate = nullptr;
    return evaluate = open({.unoptimized = true});
  });
  vary_freed_dimensions(evaluate, trials);
  for (TrialRun& run : trials.runs) {
    move_cut_tensors_to_inputs(*changed_, run);
  }
  return trials;
}

}  // namespace graftwork
