#include "graftwork/runtime/runner.h"

#include <algorithm>

#include "graftwork/formats/onnx/schema.h"
#include "graftwork/graph/copy.h"
#include "graftwork/graph/edit.h"
#include "graftwork/tensor/cast.h"
#include "runtime/emulate.h"

namespace graftwork {
namespace {

void set_outputs(Model& model, const RunnerOptions& options) {
  const std::vector<Value*> outputs =
      select_outputs(model, options.outputs, options.exclude_outputs);
  model.graph->clear_outputs();
  for (Value* const output : outputs) {
    model.graph->add_output(*output, {});
  }
  sort_nodes(model);
  remove_dead_nodes(*model.graph);
}

/// The seed comes from the node's name, which the passes keep.
void seed_random_nodes(const Model& model) {
  for (const Graph* const graph : all_graphs(model)) {
    for (Node& node : graph->nodes()) {
      const size_t seed = std::hash<std::string>()(node.name()) % 65536;
      if (node.attribute("seed") != nullptr) {
        continue;
      }
      if (is_random_generator(node)) {
        node.add_attribute({.name = "seed", .value = static_cast<float>(seed)});
      } else if (node.is("Dropout") && node.input(2) != nullptr) {
        node.add_attribute({.name = "seed", .value = static_cast<int64_t>(seed)});
      }
    }
  }
}

}  // namespace

Runner::Runner(const Model& model, const RunnerOptions& options) : model_(copy_model(model)) {
  const bool on_cpu = load_runtime(options.runtime).is_cpu_only();
  try {
    if (!options.outputs.empty() || !options.exclude_outputs.empty()) {
      set_outputs(model_, options);
    }
    if (options.literally) {
      seed_random_nodes(model_);
    }
    if (options.literally && on_cpu) {
      emulate_half_precision(model_);
    }
    open(options);
  } catch (const Error& error) {
    throw error.located(model.origin.path());
  }
}

void Runner::open(const RunnerOptions& options) {
  const auto make_session = [&] {
    session_ = std::make_unique<Session>(to_message(model_), options.runtime, !options.literally);
  };
  try {
    make_session();
  } catch (const Error& error) {
    if (error.code() != ErrorCode::Unsupported || emulate_half_precision(model_) == 0) {
      throw;
    }
    make_session();
    warnings_.emplace_back(
        "the runtime lacks kernels for the model's half-precision nodes, so they ran in float32 "
        "with their results rounded; the latency says nothing about other hardware");
  }
}

RunResult Runner::run(const Sample& inputs) const {
  try {
    Sample taken;
    for (const Value* const input : model_.graph->inputs()) {
      const Tensor* const tensor = find_tensor(inputs, input->name());
      if (tensor != nullptr && !fixed_tensor(*input, model_)) {
        const bool casts = can_cast(tensor->dtype(), input->type.dtype);
        taken.push_back({input->name(), casts ? cast_tensor(*tensor, input->type.dtype) : *tensor});
      } else if (input->initializer() == nullptr && !input->type.other.starts_with("optional")) {
        throw Error(ErrorCode::InvalidInput, "has been given no value", {},
                    describe("input", input->name()));
      }
    }
    return session_->run(taken);
  } catch (const Error& error) {
    throw error.located(model_.origin.path());
  }
}

}  // namespace graftwork
