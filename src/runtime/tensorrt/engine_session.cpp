#include "runtime/tensorrt/engine_session.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>

#include "internal/base/limits.h"

namespace graftwork {
namespace {

Operator engine_operator() { return {.type = "TensorRtEngine", .domain = "graftwork"}; }

ValueType type_of(const EnginePort& port) {
  std::vector<Dimension> shape;
  for (const int64_t size : port.shape) {
    shape.push_back(size < 0 ? Dimension() : Dimension{.size = size});
  }
  return {.dtype = port.dtype, .shape = shape};
}

TensorRtOptions for_engine(const Model& engine, TensorRtOptions options) {
  options.provider = (*engine.graph->nodes().begin()).attribute_or<std::string>("provider", "");
  return options;
}

/// Why the input lies outside that profile; empty if it does not.
std::string find_misfit(const EnginePort& port, size_t profile, const Tensor& tensor) {
  const Shape given =
      port.is_shape_tensor ? tensor.leading_integers(limits::kRank) : tensor.shape();
  const auto& [smallest, optimal, largest] = port.ranges.at(profile);
  if (std::ranges::equal(smallest, given, std::less_equal()) &&
      std::ranges::equal(given, largest, std::less_equal())) {
    return {};
  }
  return fmt::format("has the {} {}, and the engine was built for {} to {}",
                     port.is_shape_tensor ? "values" : "shape", format_shape(given),
                     format_shape(smallest), format_shape(largest));
}

}  // namespace

Model engine_as_model(SourcePtr plan, const EnginePorts& ports, const std::string& provider) {
  Model model = {.format_version = 8,
                 .opsets = {{.domain = engine_operator().domain, .version = 1}}};
  Graph& graph = *model.graph;
  Node& node = graph.add_node(engine_operator(), "engine");
  const Shape size = {static_cast<int64_t>(plan->size())};
  node.add_attribute({"plan", Constant{.tensor = {DType::UInt8, size, std::move(plan)}}});
  node.add_attribute({"provider", provider});
  for (const EnginePort& port : ports.inputs) {
    node.set_input(node.inputs().size(), &graph.add_input(port.name, type_of(port)));
  }
  for (const EnginePort& port : ports.outputs) {
    Value& output = graph.add_value(port.name);
    node.set_output(node.outputs().size(), &output);
    graph.add_output(output, type_of(port));
  }
  return model;
}

SourcePtr plan_of(const Model& model) {
  const Node* const node = model.graph->find_node("engine");
  const Attribute* const plan =
      node != nullptr && node->op == engine_operator() ? node->attribute("plan") : nullptr;
  const Constant* const bytes = plan != nullptr ? plan->get<Constant>() : nullptr;
  return bytes != nullptr ? bytes->tensor.source() : nullptr;
}

EngineSession::EngineSession(const Model& engine, const RuntimeOptions& options)
    : process_(for_engine(engine, options.tensorrt), {}),
      ports_(process_.load_engine(*plan_of(engine))) {
  std::ranges::transform(engine.graph->outputs(), std::back_inserter(wanted_outputs_),
                         &Value::name);
}

size_t EngineSession::choose_profile(const Sample& inputs) const {
  const size_t count = ports_.inputs.empty() ? 1 : ports_.inputs.front().ranges.size();
  const auto fault_in = [&](size_t profile) -> std::optional<Error> {
    for (const EnginePort& port : ports_.inputs) {
      const std::string misfit = find_misfit(port, profile, *find_tensor(inputs, port.name));
      if (!misfit.empty()) {
        return Error(ErrorCode::InvalidInput, misfit, {}, describe("input", port.name));
      }
    }
    return std::nullopt;
  };
  for (size_t profile = 0; profile < count; ++profile) {
    if (!fault_in(profile)) {
      return profile;
    }
  }
  throw fault_in(0).value_or(Error(ErrorCode::InvalidInput, "has no profile"));
}

RunResult EngineSession::run(const Sample& inputs) {
  const std::scoped_lock lock(mutex_);
  const RunResult all = process_.run(choose_profile(inputs), inputs, ports_.outputs);
  RunResult wanted = {.seconds = all.seconds};
  for (const std::string& name : wanted_outputs_) {
    wanted.outputs.push_back({name, *find_tensor(all.outputs, name)});
  }
  return wanted;
}

}  // namespace graftwork
