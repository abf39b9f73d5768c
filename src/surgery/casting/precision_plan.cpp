#include "surgery/casting/precision_plan.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "graftwork/graph/edit.h"
#include "surgery/casting/range_rules.h"
#include "surgery/casting/runtime_limits.h"
#include "surgery/casting/sensitive_nodes.h"

namespace graftwork::casting {
namespace {

// The first opset that defines bfloat16 for convolutions, pooling and most activations.
constexpr int64_t kLastTarget = 22;

class Planner {
 public:
  Planner(const TypedModel& types, DType from, DType to, const CastOptions& options,
          ConstantRanges& constants)
      : types_(&types), options_(&options), plan_{.from = from, .to = to} {
    if (narrows() && options.keep_sensitive) {
      ranges_.emplace(types, constants, plan_.to);
    }
    if (narrows()) {
      sensitive_ = find_sensitive_nodes(types, ranges_ ? &*ranges_ : nullptr);
    }
  }

  PrecisionPlan plan(const std::unordered_set<const Node*>& asked) && {
    if (options_->convert_interface) {
      convert_interface(*types_->model().graph);
    }
    for (const Node* const node : types_->nodes()) {
      if (has_old(node->inputs()) || has_old(node->outputs())) {
        std::string reason = asked.contains(node) ? "asked for" : convert(*node);
        if (!reason.empty()) {
          reasons_.emplace(node, std::move(reason));
        }
      }
    }
    for (const Node* const node : std::views::reverse(types_->nodes())) {
      if (plan_.nodes.contains(node) && would_only_add_casts(*node)) {
        plan_.nodes.erase(node);
        reasons_.emplace(node, "between " + name_of(plan_.from) + " values");
      }
    }
    for (const Node* const node : types_->nodes()) {
      if (const auto reason = reasons_.find(node); reason != reasons_.end()) {
        plan_.kept.emplace_back(node, std::move(reason->second));
      } else if (const auto wants = plan_.nodes.find(node); wants != plan_.nodes.end()) {
        const bool changes =
            has_old(node->outputs()) || std::ranges::count(wants->second, Want::New) != 0;
        plan_.converted_nodes += changes ? 1 : 0;
      }
    }
    return std::move(plan_);
  }

 private:
  bool narrows() const { return plan_.from == DType::Float32; }
  bool is_old(const Value* value) const { return types_->dtype_of(value) == plan_.from; }
  bool has_old(std::span<Value* const> values) const {
    return std::ranges::any_of(values, [&](const Value* value) { return is_old(value); });
  }

  void convert_whole(const Node& node) {
    plan_.nodes.emplace(&node, std::vector(node.inputs().size(), Want::New));
  }

  /// Why an input or an output of the model must keep its type; empty if it need not.
  std::string_view obstacle_to_port(const Value& port) const {
    if (plan_.to == DType::Float16 && port.is_input() && port.initializer() != nullptr) {
      return "has a default value";  // ONNX Runtime 1.24 crashes on casting that to float32.
    }
    if (!ranges_) {
      return {};
    }
    const Range& range = ranges_->of(&port);
    if (plan_.to == DType::Float16 && !range.fits() && !range.is_open) {
      return range.vanishes() ? "may underflow" : "may overflow";
    }
    const bool loses_bits = port.is_input() && sensitive_.values.contains(&port);
    return loses_bits ? "is read by a node that needs all its bits" : "";
  }

  void convert_interface(const Graph& graph) {
    const auto converts = [&](const Value* port) {
      const std::string_view obstacle = is_old(port) ? obstacle_to_port(*port) : "";
      if (!obstacle.empty() && plan_.fixed_ports.insert(port).second) {
        plan_.warnings.push_back("'" + port->name() + "' stays float32: it " +
                                 std::string(obstacle));
      }
      return obstacle.empty();
    };
    std::ranges::for_each(graph.inputs(), converts);
    std::vector<Want>& wants = plan_.nodes[&graph.results()];
    for (const Value* const output : graph.outputs()) {
      wants.push_back(converts(output) ? Want::New : Want::Old);
    }
  }

  /// Plans the node's conversion, or returns why not.
  std::string convert(const Node& node) {
    const std::optional<Signature> signature = Signature::find(node, types_->model().opsets);
    if (!signature) {
      return unable(node, "not a known operator", "export the model in that type");
    }
    if (!subgraphs_of(node).empty()) {
      return convert_control_flow(node);
    }
    const auto holds_old_tensor = [&](const Attribute& attribute) {
      const auto* const constant = attribute.get<Constant>();
      return constant != nullptr && constant->tensor.dtype() == plan_.from;
    };
    if (is_one_of(node, {"BitCast", "Constant"}) ||
        (!node.is("ConstantOfShape") && std::ranges::any_of(node.attributes(), holds_old_tensor))) {
      return "has a fixed type";
    }
    for (const auto& [side, slot, value] : ports_of(node)) {
      if (!types_->fact(value).type.other.empty()) {
        return "reads or writes a sequence";
      }
      if (types_->dtype_of(value) == DType::Undefined && !node.is("Cast") &&
          signature->allows(side, slot, plan_.from)) {
        return unable(node, "has a value of unknown type", "declare the value's type");
      }
    }
    if (const auto found = sensitive_.nodes.find(&node); found != sensitive_.nodes.end()) {
      return std::string(found->second);
    }
    if (narrows() && is_in_integer_kernel(node, *types_)) {
      return "ONNX Runtime fuses it into an integer kernel only in float32";
    }
    if (plan_.to == DType::Float16 && !float16_obstacle(node, *types_).empty()) {
      return std::string(float16_obstacle(node, *types_));
    }
    if (plan_.to == DType::BFloat16 && is_quantization(node.op)) {
      return "bfloat16 would move its scale by a step";
    }
    return convert_groups(node, *signature);
  }

  /// Float32 goes into and out of subgraphs, so that what a loop carries loses nothing on the way.
  std::string convert_control_flow(const Node& node) {
    if (narrows() || !is_one_of(node, {"If", "Loop", "Scan"})) {
      return "passes " + name_of(plan_.from) + " to and from its subgraphs";
    }
    convert_whole(node);
    for (const Graph* const subgraph : subgraphs_of(node)) {
      convert_whole(subgraph->results());
    }
    return {};
  }

  /// Converts each group of ports that may take the new type. Runtimes often have kernels only for
  /// one type throughout, even where the schema has several variables.
  std::string convert_groups(const Node& node, const Signature& signature) {
    std::vector<Port> ports = ports_of(node);
    std::erase_if(ports, [&](const Port& port) { return !is_old(port.value); });
    std::vector wants(node.inputs().size(), Want::Old);
    std::set<std::string_view> converted;
    std::set<std::string_view> fixed;
    for (const Port& port : ports) {
      const auto& [side, slot, value] = port;
      const std::string_view variable = signature.type_variable(side, slot);
      const bool is_allowed = signature.allows(side, slot, plan_.to);
      if (side == Side::Input && is_one_of(node, {"Shape", "Size", "Cast"})) {
        // A weight that is stored narrow and cast for use is stored wide instead.
        wants[slot] = !narrows() && value->initializer() != nullptr ? Want::New : Want::Either;
      } else if (!is_allowed && (side == Side::Output || slot == 0)) {
        return undefined_for_type(node, port);
      } else if (side == Side::Output) {
        if (!converted.contains(variable) && !picks_type(node, slot)) {
          return "has a fixed type";
        }
      } else if (!is_allowed || (narrows() && is_coordinate(node, slot))) {
        fixed.insert(variable);
      } else {
        converted.insert(variable);
        wants[slot] = Want::New;
      }
    }
    if (std::ranges::any_of(fixed, [&](auto variable) { return converted.contains(variable); })) {
      return "computes a position or a size";
    }
    if (fixed.empty() || !converted.empty()) {
      plan_.nodes.emplace(&node, std::move(wants));
    }
    return {};
  }

  /// Whether a result can take the new type though no input shares its variable.
  bool picks_type(const Node& node, size_t slot) const {
    return !narrows() ||
           (slot == 0 && is_one_of(node, {"Cast", "ConstantOfShape", "DequantizeLinear"}));
  }

  std::string undefined_for_type(const Node& node, const Port& port) {
    std::string reason = "not defined for " + name_of(plan_.to);
    const int64_t current = find_opset_version(types_->model().opsets, "").value_or(kLastTarget);
    for (int64_t opset = current + 1; opset <= kLastTarget; ++opset) {
      const std::optional<Schema> later = Schema::find(node, std::array{Opset{.version = opset}});
      if (later && later->allows(port.side, port.slot, plan_.to)) {
        plan_.wanted_opset = std::max(plan_.wanted_opset, opset);
        return unable(node, reason + " in the model's opset",
                      "export the model for opset " + std::to_string(opset));
      }
    }
    return reason;
  }

  std::string unable(const Node& node, std::string reason, const std::string& way_out) {
    if (plan_.obstacle.empty()) {
      plan_.obstacle = describe(node) + " is kept (" + reason + "); " + way_out;
    }
    return reason;
  }

  /// Whether all that reads the node wants the old type, which the node could give at no cost.
  bool would_only_add_casts(const Node& node) const {
    const auto wants_old = [&](const Value* output) {
      return !is_old(output) || std::ranges::none_of(output->uses(), [&](const Use& use) {
        return plan_.want_of(use) == Want::New;
      });
    };
    const bool takes_either_type = is_one_of(node, {"Shape", "Size", "Cast"});
    if ((takes_either_type && !has_old(node.outputs())) ||
        !std::ranges::all_of(node.outputs(), wants_old) || !subgraphs_of(node).empty()) {
      return false;
    }
    if (node.is("Cast")) {
      return !is_old(node.input(0));
    }
    if (!ranges_ || is_layer(node)) {
      return false;
    }
    const auto is_kept = [&](const Value* input) {
      return is_old(input) && reasons_.contains(input->producer());
    };
    const auto is_large = [&](const Value* input) {
      return is_old(input) && is_weight(input, *types_, *ranges_);
    };
    return node.is("ConstantOfShape") || (std::ranges::any_of(node.inputs(), is_kept) &&
                                          std::ranges::none_of(node.inputs(), is_large));
  }

  const TypedModel* types_;
  const CastOptions* options_;
  PrecisionPlan plan_;
  std::optional<RangeAnalysis> ranges_;
  Sensitivity sensitive_;
  std::unordered_map<const Node*, std::string> reasons_;
};

}  // namespace

Want PrecisionPlan::want_of(const Use& use) const {
  const auto planned = nodes.find(use.node);
  return planned == nodes.end() ? Want::Old : planned->second.at(use.slot);
}

PrecisionPlan plan_precision(const TypedModel& types, DType from, DType to,
                             const CastOptions& options,
                             const std::unordered_set<const Node*>& asked,
                             ConstantRanges& constants) {
  return Planner(types, from, to, options, constants).plan(asked);
}

}  // namespace graftwork::casting
