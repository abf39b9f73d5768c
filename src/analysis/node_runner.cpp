#include "analysis/node_runner.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "analysis/runtime_quirks.h"
#include "graftwork/graph/copy.h"
#include "graftwork/graph/verify.h"
#include "internal/analysis/float_range.h"
#include "internal/base/foreign_call.h"
#include "internal/base/system.h"
#include "internal/base/text.h"
#include "internal/formats/onnx/schema.h"
#include "internal/formats/onnx/versions.h"
#include "internal/graph/guards.h"
#include "internal/tensor/cast.h"

namespace graftwork::analysis {
namespace {

constexpr size_t kMostSessions = 64;
constexpr double kMostIterations = 100'000;

// The runtime takes time quadratic in a node's ports.
constexpr size_t kMostPorts = 1000;

// Sessions are kept by their models' bytes, which hold the weights of subgraphs and functions.
constexpr size_t kLargestKeptModel = size_t{1} << 20;

constexpr double kBytesBetweenReleases = 16 << 20;

// What handing one string to the runtime costs, in bytes copied.
constexpr double kBytesPerString = 256;

// When a result's size cannot be told in advance, it may be this many times that of the operands.
constexpr uint64_t kUnknownGrowth = 32;

std::optional<double> scalar_of(const Value* value, const Inference& facts) {
  const std::optional<Tensor>& tensor = facts.fact(value).constant;
  if (!tensor || tensor->element_count() != 1 ||
      (!is_integer(tensor->dtype()) && tensor->dtype() != DType::Bool)) {
    return std::nullopt;
  }
  return tensor->leading_numbers(1).front();
}

double bytes_of_type(const ValueType& type, double if_unknown) {
  const std::optional<Shape> shape = type.fixed_shape();
  double bytes = std::max(bits_of(type.dtype), 8U) / 8.0;
  for (const int64_t size : shape.value_or(Shape())) {
    bytes *= static_cast<double>(size);
  }
  return shape ? bytes : if_unknown;
}

/// Of the node's operands and results.
double count_bytes(const Node& node, const Inference& facts) {
  double operands = 0;
  for (const Value* const value : values_read_by(node)) {
    const Tensor tensor = facts.fact(value).constant.value_or(Tensor());
    const uint64_t strings = tensor.dtype() == DType::String ? tensor.element_count() : 0;
    operands +=
        static_cast<double>(tensor.byte_size()) + kBytesPerString * static_cast<double>(strings);
  }
  double total = operands;
  for (const Value* const output : node.outputs()) {
    total +=
        output != nullptr ? bytes_of_type(facts.fact(output).type, operands * kUnknownGrowth) : 0;
  }
  if (const Graph* const body = node.attribute_or<Graph*>("body", nullptr);
      body != nullptr && node.is("Loop")) {
    // What follows the condition and the carried values is kept from every iteration.
    const double trips =
        std::clamp(scalar_of(node.input(0), facts).value_or(0), 0.0, kMostIterations);
    for (size_t slot = body->inputs().size() - 1; slot < body->outputs().size(); ++slot) {
      total += trips * bytes_of_type(facts.fact(body->outputs()[slot]).type, operands);
    }
  }
  return total;
}

/// Empty if the node can be afforded.
std::string charge(double bytes, WorkBudget& budget) {
  if (bytes > kLargestEvaluation) {
    return "needs over " + format_bytes(kLargestEvaluation) + " to compute";
  }
  return budget.spend(bytes) ? "" : "would take work out of all proportion to the model's size";
}

bool is_float16(const NamedTensor& named) { return named.tensor.dtype() == DType::Float16; }

}  // namespace

NodeRunner::NodeRunner(const Model& model, const RuntimeOptions& options)
    : model_(&model),
      options_{.library = options.library, .threads = 1},  // Sums must not depend on the cores.
      functions_(function_table(model)),
      calls_are_bounded_(calls_are_bounded(model)) {}

std::string NodeRunner::reason_to_leave(const Graph& graph, const Inference& facts) {
  for (const Node& node : graph.nodes()) {
    if (std::string reason = reason_to_leave(node, facts, true); !reason.empty()) {
      return reason;
    }
  }
  return {};
}

std::string NodeRunner::reason_to_leave(const Node& node, const Inference& facts, bool is_nested) {
  if (is_random_generator(node) ||
      (node.is("Dropout") && node.input(2) != nullptr && scalar_of(node.input(2), facts) != 0)) {
    return "is random";
  }
  if (is_quantization(node.op)) {
    return "tells the runtime how to quantize";
  }
  if (runtime_trusts_attributes(node)) {
    return "has attributes that the runtime follows without checking them";
  }
  if (runtime_may_crash_on_empty(node, facts)) {
    return "has an empty operand, which runtimes may crash on";
  }
  if (const auto callee = functions_.find(node.op);
      callee != functions_.end() && calls_are_bounded_ && !names_a_plugin(node)) {
    if (!function_reasons_.contains(node.op)) {
      function_reasons_[node.op] = reason_to_leave(*callee->second->body, facts);
    }
    return function_reasons_.at(node.op);
  }
  if (!Schema::find(node, model_->opsets)) {
    return "is not a standard operator";
  }
  if (node.is("Loop") &&
      (is_nested || scalar_of(node.input(0), facts).value_or(INFINITY) > kMostIterations)) {
    return "may loop for too long";
  }
  for (const Graph* const subgraph : subgraphs_of(node)) {
    if (std::string reason = reason_to_leave(*subgraph, facts); !reason.empty()) {
      return reason;
    }
  }
  return runtime_may_stray(node, facts) ? "is one that runtimes compute differently" : "";
}

Model NodeRunner::isolate(const Node& node, const Inference& facts, Sample& inputs) const {
  Model isolated = {.format_version = model_->format_version, .opsets = model_->opsets};
  Graph& graph = *isolated.graph;
  graph.name = "node";
  // Plain names make the same operation on other tensors the same model, whose session is kept.
  size_t count = 0;
  GraphCopier copier;
  copier.value_name = [&](const std::string& /*name*/) { return std::to_string(count++); };
  copier.node_name = [](const std::string& /*name*/, const Graph& /*graph*/) { return ""; };
  for (const Value* const value : values_read_by(node)) {
    const Fact& fact = facts.fact(value);
    inputs.push_back({copier.value_name({}), fact.constant.value_or(Tensor())});
    copier.bind(*value, &graph.add_input(inputs.back().name, fact.type));
  }
  Node& copy = copier.copy_node(node, graph);
  copy.unmodelled.clear();
  for (Value* const output : copy.outputs()) {
    if (output != nullptr) {
      output->type = {};
      output->declaration_order.reset();
      graph.add_output(*output, {});
    }
  }
  for (const auto& [id, function] : functions_called_by(graph, functions_)) {
    isolated.functions.push_back(GraphCopier().copy_function(*function));
  }
  lower_versions(isolated);
  return isolated;
}

const NodeRunner::Loaded& NodeRunner::load(const Model& isolated) {
  const OnnxMessage message = to_message(isolated);
  if (const auto found = sessions_.find(message.bytes); found != sessions_.end()) {
    return found->second;
  }
  if (sessions_.size() == kMostSessions || message.bytes.size() > kLargestKeptModel) {
    sessions_.clear();
  }
  Loaded& loaded = sessions_[message.bytes];
  try {
    loaded.session = std::make_unique<Session>(message, options_, /*optimize=*/false);
  } catch (const Error& error) {
    loaded.failure = error.cause();
  }
  return loaded;
}

bool NodeRunner::has_runtime() {
  try {
    if (!is_loaded_) {
      is_loaded_ = false;
      load_runtime(options_);
      is_loaded_ = true;
    }
  } catch (const Error& error) {
    load_failure_ = error.cause();
  }
  return is_loaded_ == true;
}

/// The runtime's buffers are aligned, and glibc does not reuse such a block once a small result has
/// been put next to it. Its pages would stay in memory, once for each node.
void NodeRunner::release_memory(double bytes_used) {
  unreleased_bytes_ += bytes_used;
  if (unreleased_bytes_ > kBytesBetweenReleases) {
    os::release_free_pages();
    unreleased_bytes_ = 0;
  }
}

/// Runtimes may carry float16 in float32 from one node to the next, so a model can rely on a value
/// that an initializer cannot hold. The node is run again in float32 to find out.
bool NodeRunner::leaves_float16(Model& isolated, Sample inputs, const Sample& outputs) {
  if (std::ranges::none_of(inputs, is_float16) || std::ranges::none_of(outputs, is_float16)) {
    return false;
  }
  for (NamedTensor& input : inputs) {
    if (is_float16(input)) {
      input.tensor = cast_tensor(input.tensor, DType::Float32);
      isolated.graph->find_value(input.name)->type.dtype = DType::Float32;
    }
  }
  const Loaded& loaded = load(isolated);
  if (!loaded.session) {
    return false;  // The node names its type, so no runtime widens it.
  }
  const Sample exact = loaded.session->run(inputs).outputs;
  return !std::ranges::equal(
      outputs, exact, [](const NamedTensor& narrow, const NamedTensor& wide) {
        return !is_float16(narrow) || (narrow.tensor.shape() == wide.tensor.shape() &&
                                       is_merely_rounded(narrow.tensor, wide.tensor));
      });
}

NodeRunner::Outcome NodeRunner::evaluate(const Node& node, const Inference& facts,
                                         WorkBudget& budget) {
  Sample inputs;
  Model isolated = isolate(node, facts, inputs);
  if (std::string reason = charge(count_constant_bytes(isolated), budget); !reason.empty()) {
    return {.obstacle = std::move(reason)};
  }
  const ForeignCall call("ONNX Runtime", [&] { return describe(node); });
  const Loaded& loaded = load(isolated);
  if (!loaded.session) {
    return {.obstacle = loaded.failure};
  }
  const Sample outputs = loaded.session->run(inputs).outputs;
  Outcome outcome;
  for (const Value* const output : node.outputs()) {
    if (output == nullptr) {
      continue;
    }
    const Value* const own = isolated.graph->outputs()[outcome.results.size()];
    const Tensor* const tensor = find_tensor(outputs, own->name());
    if (tensor == nullptr || !facts.fact(output).type.admits(tensor->shape())) {
      return {.obstacle = "has another shape on ONNX Runtime than ONNX gives it"};
    }
    outcome.results.emplace_back(output, *tensor);
  }
  if (leaves_float16(isolated, std::move(inputs), outputs)) {
    return {.obstacle = "has a result outside float16's range"};
  }
  return outcome;
}

NodeRunner::Outcome NodeRunner::run(const Node& node, const Inference& facts, WorkBudget& budget) {
  if (values_read_by(node).size() + node.outputs().size() > kMostPorts) {
    return {.obstacle = fmt::format("has over {} operands and results", kMostPorts)};
  }
  // First, since some of the reasons to leave a node are found by reading its operands.
  const double bytes = count_bytes(node, facts);
  if (std::string reason = charge(bytes, budget); !reason.empty()) {
    return {.obstacle = std::move(reason)};
  }
  if (std::string reason = reason_to_leave(node, facts, false); !reason.empty()) {
    return {.obstacle = std::move(reason)};
  }
  if (std::ranges::any_of(node.outputs(), [&](const Value* output) {
        return !facts.fact(output).type.other.empty();
      })) {
    return {.obstacle = "gives something other than a tensor"};
  }
  if (!has_runtime()) {
    return {.obstacle = "needs ONNX Runtime"};
  }
  release_memory(bytes);
  try {
    return evaluate(node, facts, budget);
  } catch (const Error& error) {
    if (error.code() == ErrorCode::Io) {
      throw;
    }
    return {.obstacle = error.cause()};
  }
}

}  // namespace graftwork::analysis
