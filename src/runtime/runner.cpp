#include "graftwork/runtime/runner.h"

#include <algorithm>

#include "graftwork/graph/copy.h"
#include "graftwork/graph/edit.h"
#include "internal/formats/onnx/schema.h"
#include "internal/formats/tensorflow/interface.h"
#include "internal/formats/tensorflow/nodes.h"
#include "internal/tensor/cast.h"
#include "runtime/emulate.h"
#include "runtime/tensorflow_session.h"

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

/// TensorFlow refuses a whole graph for one node that it cannot make, needed or not.
void prepare_for_tensorflow(Model& model, const RunnerOptions& options) {
  tf::set_interface(model, {}, tf::choose_outputs(model, options.outputs, options.exclude_outputs));
  std::vector<Node*> roots;
  for (const auto& [node, paths] : model.start_up) {
    roots.push_back(model.graph->find_node(node));
    for (const Property& path : paths) {
      roots.push_back(tf::source_of(require_value(model, path.key)));
    }
  }
  tf::remove_unneeded(*model.graph, roots);
  for (const Graph* const graph : all_graphs(model)) {
    for (Node& node : graph->nodes()) {
      tf::clear_device(node);
      if (options.literally && tf::is_random(node) && node.attribute_or<int64_t>("seed", 0) == 0 &&
          node.attribute_or<int64_t>("seed2", 0) == 0) {
        node.set_attribute({.name = "seed", .value = int64_t{1}});
      }
    }
  }
}

bool is_made_by_range(const Value* value) {
  return value->producer() != nullptr && value->producer()->is("Range");
}

void require_tensor_outputs(const Graph& graph, const Sample& results) {
  if (std::ranges::equal(graph.outputs(), results, {}, &Value::name, &NamedTensor::name)) {
    return;
  }
  for (const Value* const output : graph.outputs()) {
    const ValueType type = declared_type(*output);
    const bool is_tensor = type.dtype != DType::Undefined && type.other.empty();
    if (is_tensor && find_tensor(results, output->name()) == nullptr) {
      throw Error(ErrorCode::Unsupported, "the runtime has given it no value", {},
                  describe("output", output->name()));
    }
  }
}

}  // namespace

Runner::Runner(const Model& model, const RunnerOptions& options)
    : model_(copy_model(model)), before_run_(options.runtime.before_run) {
  if (model.dialect == Dialect::TensorFlow) {
    try {
      prepare_for_tensorflow(model_, options);
      tensorflow_session_ = std::make_shared<TensorFlowSession>(model_, options.runtime);
    } catch (const Error& error) {
      throw error.located(model.origin.path());
    }
    runtime_ = {"TensorFlow", tensorflow_session_->version()};
    return;
  }
  runtime_ = load_runtime(options.runtime);
  try {
    if (!options.outputs.empty() || !options.exclude_outputs.empty()) {
      set_outputs(model_, options);
    }
    if (options.literally) {
      seed_random_nodes(model_);
    }
    if (options.literally && runtime_.is_cpu_only()) {
      emulate_half_precision(model_);
    }
    open(options);
  } catch (const Error& error) {
    throw error.located(model.origin.path());
  }
}

void Runner::open(const RunnerOptions& options) {
  RuntimeOptions runtime = options.runtime;
  if (std::ranges::any_of(model_.graph->outputs(), is_made_by_range)) {
    // It removes a Range that feeds a Gather, even one that is an output, which is then left empty.
    runtime.session_entries.emplace("optimization.disable_specified_optimizers",
                                    "GatherToSliceFusion");
  }
  const auto make_session = [&] {
    session_ = std::make_shared<Session>(to_message(model_), runtime, !options.literally);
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
  if (before_run_) {
    before_run_();
  }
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
    if (!session_) {
      return tensorflow_session_->run(taken);
    }
    RunResult result = session_->run(taken);
    require_tensor_outputs(*model_.graph, result.outputs);
    return result;
  } catch (const Error& error) {
    throw error.located(model_.origin.path());
  }
}

}  // namespace graftwork
