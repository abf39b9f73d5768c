#include "surgery/casting/raise_opset.h"

#include <algorithm>
#include <array>

#include "internal/base/limits.h"
#include "internal/rewrite/rewriter.h"

namespace graftwork::casting {
namespace {

using namespace rewrite;

// From opset 7 to 22, every change to an operator that is not named here added types or options.

struct Step {
  int64_t from = 0;
  int64_t to = 0;

  bool crosses(int64_t opset) const { return from < opset && opset <= to; }
};

/// Before opset 7, a node follows only if it is valid there as it stands.
bool follows_to_opset_7(const Node& node, std::span<const Opset> opsets) {
  const std::optional<Schema> later = Schema::find(node, std::array{Opset{.version = 7}});
  return later == Schema::find(node, opsets) ||
         (later && later->find_fault(node).empty() &&
          !is_one_of(node, {"BatchNormalization", "Dropout", "PRelu", "Tile"}));
}

/// Whether nearest neighbours are picked as later opsets can: when shrinking they were not.
bool only_enlarges(const Node& resize, const TypedModel& types) {
  const std::optional<Tensor>& scales = types.fact(resize.input(1)).constant;
  return scales && scales->dtype() == DType::Float32 &&
         std::ranges::all_of(scales->leading_numbers(limits::kRank),
                             [](double s) { return s >= 1; });
}

bool cannot_follow(const Node& node, Step step, const TypedModel& types) {
  if (!Schema::find(node, types.model().opsets)) {
    return step.crosses(10) && !names_a_plugin(node);  // The experimental operators went then.
  }
  const auto mode = node.attribute_or<std::string>("coordinate_transformation_mode", "");
  const bool has_more_outputs = std::ranges::any_of(
      ports_of(node), [](const Port& port) { return port.side == Side::Output && port.slot != 0; });
  return (step.crosses(7) && !follows_to_opset_7(node, types.model().opsets)) ||
         (step.crosses(9) && (node.is("Scan") || node.attribute_or<int64_t>("spatial", 1) != 1)) ||
         (step.crosses(10) && node.is("Dropout") && !is_unused(node.output(1))) ||
         (step.crosses(11) && node.is("Resize") && !only_enlarges(node, types) &&
          node.attribute_or<std::string>("mode", "nearest") == "nearest") ||
         (step.crosses(11) && is_one_of(node, {"Clip", "Pad"}) &&
          !is_real(types.dtype_of(node.input(0)))) ||
         (step.crosses(13) && mode == "tf_half_pixel_for_nn") ||
         (step.crosses(14) && node.is("BatchNormalization") && has_more_outputs) ||
         (step.crosses(21) && node.is("GroupNormalization"));
}

/// Makes the changes that need no new node.
class OpsetUpgrader {
 public:
  OpsetUpgrader(const TypedModel& types, Step step, NameSupply& names)
      : types_(&types), step_(step), names_(&names) {}

  void upgrade(Node& node) {
    if (step_.crosses(11)) {
      upgrade_to_opset_11(node);
    }
    const bool takes_axes = node.is("Squeeze") || node.is("Unsqueeze") || node.is("ReduceSum")
                                ? step_.crosses(13)
                                : node.op.type.starts_with("Reduce") && step_.crosses(18);
    if (takes_axes) {
      move_integers(node, "axes", 1);
    } else if (node.is("Split") && step_.crosses(13)) {
      move_integers(node, "split", 1);
    } else if (node.is("Dropout") && step_.crosses(12)) {
      node.remove_attribute("ratio");  // Without a training mode it has no effect.
    } else if (node.is("Resize") && step_.crosses(13) && node.input(3) != nullptr) {
      node.set_input(2, nullptr);  // Beside sizes, the scales had to be given and empty.
    } else if (node.is("RoiAlign") && step_.crosses(16)) {
      node.set_attribute({.name = "coordinate_transformation_mode", .value = "output_half_pixel"});
    } else if (node.is("GridSample") && step_.crosses(20)) {
      const auto mode = node.attribute_or<std::string>("mode", "bilinear");
      node.set_attribute({.name = "mode", .value = mode.substr(mode.starts_with("bi") ? 2 : 0)});
    } else if (node.is("DFT") && step_.crosses(20)) {
      const auto axis = static_cast<double>(node.attribute_or<int64_t>("axis", 1));
      move(node, "axis", 2, Tensor::from_numbers(DType::Int64, {}, std::vector{axis}));
    }
  }

 private:
  void move(Node& node, const std::string& attribute, size_t slot, Tensor tensor) {
    const std::string name = names_->fresh(attribute);
    node.set_input(slot, &node.graph().add_initializer(name, {.tensor = std::move(tensor)}));
    node.remove_attribute(attribute);
  }

  void move_integers(Node& node, const std::string& name, size_t slot) {
    if (const Attribute* const attribute = node.attribute(name)) {
      move(node, name, slot, Tensor::from_integers(attribute->all<int64_t>()));
    }
  }

  void move_number(Node& node, const std::string& name, size_t slot) {
    if (node.attribute(name) != nullptr) {
      const std::vector<double> number = {node.attribute_or(name, 0.0F)};
      move(node, name, slot, Tensor::from_numbers(types_->dtype_of(node.input(0)), {}, number));
    }
  }

  void upgrade_to_opset_11(Node& node) {
    if (node.is("Slice")) {
      move_integers(node, "starts", 1);
      move_integers(node, "ends", 2);
      move_integers(node, "axes", 3);
    } else if (node.is("TopK")) {
      move_integers(node, "k", 1);
    } else if (node.is("Clip")) {
      move_number(node, "min", 1);
      move_number(node, "max", 2);
    } else if (node.is("Pad")) {
      move_integers(node, "pads", 1);
      move_number(node, "value", 2);
    } else if (node.is("Scatter")) {
      node.op.type = "ScatterElements";
    } else if (node.is("BatchNormalization")) {
      node.remove_attribute("spatial");
    } else if (node.is("Upsample") || node.is("Resize")) {
      if (const Attribute* const scales = node.attribute("scales")) {
        move(node, "scales", 1, constant_of(*scales).value_or(Constant()).tensor);
      }
      node.op.type = "Resize";
      node.set_input(2, node.input(1));
      node.set_input(1, nullptr);
      node.set_attribute({.name = "coordinate_transformation_mode", .value = "asymmetric"});
      node.set_attribute({.name = "nearest_mode", .value = "floor"});
    }
  }

  const TypedModel* types_;
  Step step_;
  NameSupply* names_;
};

/// Equal parts get their sizes spelled out: ONNX Runtime refuses `num_outputs` on an empty axis.
RuleResult upgrade_split(const RuleMatch& match, const TypedModel& types) {
  const Node& node = match.root();
  if (node.input(1) != nullptr) {
    return {};
  }
  const Expr x = match.input(0);
  const int64_t parts = std::ssize(node.outputs());
  const auto axis = node.attribute_or<int64_t>("axis", 0);
  const auto shape = types.fact(x.value()).type.shape.value_or(std::vector<Dimension>());
  const int64_t index = axis < 0 ? axis + std::ssize(shape) : axis;
  if (index >= 0 && index < std::ssize(shape) && shape[index].size > parts) {
    return match.root_with({x}, {{"num_outputs", parts}});
  }
  const Expr whole = op("Gather", {op("Shape", {x}), x.ints({axis})});
  const Expr count = x.ints({parts});
  return match.root_with({x, op("Expand", {whole / count, count})});
}

/// It used to act on all the axes from its own on.
bool works_on_last_axis(const Node& softmax, const TypedModel& types) {
  const auto axis = softmax.attribute_or<int64_t>("axis", 1);
  const auto& shape = types.fact(softmax.input(0)).type.shape;
  return axis == -1 || (shape && axis + 1 == std::ssize(*shape));
}

RuleResult upgrade_softmax(const RuleMatch& match, const TypedModel& types) {
  const Expr x = match.input(0);
  const auto axis = match.root().attribute_or<int64_t>("axis", 1);
  const Attributes on_last_axis = {{"axis", int64_t{-1}}};
  if (works_on_last_axis(match.root(), types)) {
    return match.root_with({x}, on_last_axis);
  }
  const Expr rows = match.root_with({op("Flatten", {x}, {{"axis", axis}})}, on_last_axis).at(0);
  const bool can_say_zero = match.builder().opset() >= 14;
  return op("Reshape", {rows, op("Shape", {x})},
            can_say_zero ? Attributes{{"allowzero", int64_t{1}}} : Attributes());
}

/// For a model that has the new opset already.
std::vector<Rule> rules_for(Step step, const TypedModel& types) {
  std::vector<Rule> rules;
  if (step.crosses(13)) {
    rules.push_back({.name = "upgrade-softmax",
                     .pattern = OneOf{"Softmax", "LogSoftmax", "Hardmax"},
                     .rewrite = [&](RuleMatch& match) { return upgrade_softmax(match, types); }});
  }
  if (step.crosses(18)) {
    rules.push_back({.name = "upgrade-split",
                     .pattern = OneOf{"Split"},
                     .rewrite = [&](RuleMatch& match) { return upgrade_split(match, types); }});
  }
  return rules;
}

Step step_to(const Model& model, int64_t opset) {
  return {find_opset_version(model.opsets, "").value_or(opset), opset};
}

}  // namespace

int64_t first_target(const TypedModel& types) {
  // An old Softmax flattens its input, and only from 14 on can a Reshape restore an empty one.
  const bool flattens = std::ranges::any_of(types.nodes(), [&](const Node* node) {
    return is_one_of(*node, {"Softmax", "LogSoftmax", "Hardmax"}) &&
           !works_on_last_axis(*node, types);
  });
  return flattens && find_opset_version(types.model().opsets, "") < 13 ? 14 : 13;
}

std::string obstacle_to_opset(const TypedModel& types, int64_t opset) {
  if (!types.model().functions.empty()) {
    return "the function " + format_operator(types.model().functions.front().id);
  }
  const Step step = step_to(types.model(), opset);
  const auto found = std::ranges::find_if(types.nodes(), [&](const Node* node) {
    return is_default_domain(node->op.domain) && cannot_follow(*node, step, types);
  });
  return found == types.nodes().end() ? "" : describe(**found);
}

void raise_opset(Model& model, const TypedModel& types, int64_t opset, NameSupply& names) {
  std::vector<Node*> nodes;
  for (const Graph* const graph : graphs_within(*model.graph)) {
    for (Node& node : graph->nodes()) {
      if (is_default_domain(node.op.domain) && Schema::find(node, model.opsets)) {
        nodes.push_back(&node);
      }
    }
  }
  const Step step = step_to(model, opset);
  OpsetUpgrader upgrader(types, step, names);
  for (Node* const node : nodes) {
    upgrader.upgrade(*node);
  }
  import_domain(model, "");
  for (Opset& each : model.opsets) {
    each.version = is_default_domain(each.domain) ? opset : each.version;
  }
  model.format_version = std::max(model.format_version, format_version_for(opset));
  apply_rules(model, rules_for(step, types), names);
}

}  // namespace graftwork::casting
