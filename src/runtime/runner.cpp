#include "graftwork/runtime/runner.h"

#include <fmt/format.h>

#include <algorithm>

#include "graftwork/graph/copy.h"
#include "graftwork/graph/edit.h"
#include "internal/base/text.h"
#include "internal/formats/onnx/schema.h"
#include "internal/formats/onnx/versions.h"
#include "internal/formats/tensorflow/interface.h"
#include "internal/formats/tensorflow/nodes.h"
#include "internal/tensor/cast.h"
#include "runtime/emulate.h"
#include "runtime/random_nodes.h"
#include "runtime/session_process.h"
#include "runtime/tensorflow_session.h"
#include "runtime/tensorrt/engine_session.h"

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
    }
  }
}

bool is_made_by_range(const Value* value) {
  return value->producer() != nullptr && value->producer()->is("Range");
}

bool asks_for_the_cpu(const RuntimeOptions& options) {
  return options.providers.empty() || lower_case(options.providers.front()).starts_with("cpu");
}

std::string describe_versions(const Model& model) {
  return fmt::format("IR version {} and opset {}", model.format_version,
                     find_opset_version(model.opsets, "").value_or(0));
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
  try {
    if (model.dialect == Dialect::TensorFlow) {
      prepare_for_tensorflow(model_, options);
    } else if (!options.outputs.empty() || !options.exclude_outputs.empty()) {
      set_outputs(model_, options);
    }
    if (options.unoptimized || options.seeds_random_nodes) {
      seed_random_nodes(model_);
    }
    open(options);
  } catch (const Error& error) {
    const bool lacks_the_runtime = model.dialect == Dialect::Onnx &&
                                   error.code() == ErrorCode::NotFound && error.subject().empty();
    throw lacks_the_runtime ? error : error.located(model.origin.path());
  }
}

void Runner::open(const RunnerOptions& options) {
  if (model_.dialect == Dialect::TensorFlow) {
    const auto session = std::make_shared<TensorFlowSession>(model_, options.runtime);
    runtime_ = {"TensorFlow", session->version()};
    run_session_ = [session](const Sample& inputs) { return session->run(inputs); };
    return;
  }
  if (plan_of(model_)) {
    const auto session = std::make_shared<EngineSession>(model_, options.runtime);
    runtime_ = session->runtime();
    run_session_ = [session](const Sample& inputs) { return session->run(inputs); };
    return;
  }
  if (options.unoptimized && asks_for_the_cpu(options.runtime)) {
    emulate_half_precision(model_);
  }
  for (;;) {
    try {
      open_session(options);
      return;
    } catch (const Error& refusal) {
      if (!emulate(refusal, options)) {
        throw;
      }
    }
  }
}

void Runner::open_session(const RunnerOptions& options) {
  RuntimeOptions runtime = options.runtime;
  if (!options.default_session && std::ranges::any_of(model_.graph->outputs(), is_made_by_range)) {
    // It removes a Range that feeds a Gather, even one that is an output, which is then left empty.
    runtime.session_entries.emplace("optimization.disable_specified_optimizers",
                                    "GatherToSliceFusion");
  }
  if (!fuses_quantizers_) {
    runtime.session_entries.emplace("session.disable_quant_qdq", "1");
  }
  const bool has_files = options.default_session && emulated_.empty() && model_.origin.staged_path;
  SessionModel model =
      has_files ? SessionModel(model_.origin.staged_path()) : SessionModel(to_message(model_));
  if (options.isolated || options.unoptimized || options.default_session) {
    const auto process =
        std::make_shared<SessionProcess>(std::move(model), runtime, !options.unoptimized);
    runtime_ = process->runtime();
    run_session_ = [process, timeout = options.timeout_seconds](const Sample& inputs) {
      return process->run(inputs, timeout);
    };
    return;
  }
  runtime_ = load_runtime(runtime);
  const auto session = std::make_shared<Session>(model, runtime, /*optimize=*/true);
  run_session_ = [session](const Sample& inputs) { return session->run(inputs); };
}

/// Returns whether the model now has a form that the runtime may take.
bool Runner::emulate(const Error& refusal, const RunnerOptions& options) {
  if (refuses_version(refusal)) {
    const std::string versions = describe_versions(model_);
    if (!lower_versions(model_)) {
      return false;
    }
    emulated_.push_back(versions);
    warnings_.push_back(fmt::format(
        "the runtime is too old for {}, so it got the model as {}; the option `onnxruntime_lib` "
        "names a newer one",
        versions, describe_versions(model_)));
    return true;
  }
  // Version 1.24 fuses float8 Q/DQ nodes into operators that take only integers.
  if (fuses_quantizers_ && refusal.cause().find("Type 'tensor(float8") != std::string::npos) {
    fuses_quantizers_ = false;
    emulated_.emplace_back("float8");
    return true;
  }
  if (refusal.code() != ErrorCode::Unsupported) {
    return false;
  }
  // A float16 file is meant to run on a CPU too. No bfloat16 file does.
  const DType narrowest = narrowest_float(model_);
  const bool is_excused = !options.default_session || narrowest == DType::BFloat16;
  if (!is_excused || emulate_half_precision(model_) == 0) {
    return false;
  }
  emulated_.push_back(name_of(narrowest));
  warnings_.push_back(
      fmt::format("the runtime cannot load the model's {} nodes, so they were only emulated: "
                  "they ran in float32, with their results rounded",
                  name_of(narrowest)));
  return true;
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
    RunResult result = run_session_(taken);
    if (model_.dialect == Dialect::Onnx) {
      require_tensor_outputs(*model_.graph, result.outputs);
    }
    return result;
  } catch (const Error& error) {
    throw error.located(model_.origin.path());
  }
}

}  // namespace graftwork
