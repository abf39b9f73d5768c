#include "surgery/casting/raise_opset.h"

#include <algorithm>
#include <array>

#include "internal/base/limits.h"

namespace graftwork::casting {
namespace {

// From opset 7 to 22, every change to an operator that is not named here added types or options.

struct Step {
  int64_t from = 0;
  int64_t to = 0;

  bool crosses(int64_t opset) const { return from < opset && opset <= to; }
};

bool is_softmax(const Node& node) {
  return node.is("Softmax") || node.is("LogSoftmax") || node.is("Hardmax");
}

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

class OpsetUpgrader {
 public:
  OpsetUpgrader(const TypedModel& types, Step step, NameSupply& names)
      : types_(&types), step_(step), names_(&names) {}

  void rewrite(Node& node) {
    if (step_.crosses(11)) {
      rewrite_for_opset_11(node);
    }
    const bool takes_axes = node.is("Squeeze") || node.is("Unsqueeze") || node.is("ReduceSum")
                                ? step_.crosses(13)
                                : node.op.type.starts_with("Reduce") && step_.crosses(18);
    if (takes_axes) {
      move_integers(node, "axes", 1);
    } else if (node.is("Split")) {
      rewrite_split(node);
    } else if (node.is("Dropout") && step_.crosses(12)) {
      node.remove_attribute("ratio");  // Without a training mode it has no effect.
    } else if (is_softmax(node) && step_.crosses(13)) {
      rewrite_softmax(node);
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
  Value& constant(const Node& beside, const std::string& name, Tensor tensor) {
    return beside.graph().add_initializer(names_->fresh(name), {.tensor = std::move(tensor)});
  }

  Value& integer(const Node& beside, int64_t value) {
    return constant(beside, "size", Tensor::from_integers(std::array{value}));
  }

  Value& append(const Node& beside, const std::string& type, const std::vector<Value*>& inputs) {
    return *beside.graph().append({.type = type}, inputs, {names_->fresh(type)}).output(0);
  }

  void move(Node& node, const std::string& attribute, size_t slot, Tensor tensor) {
    node.set_input(slot, &constant(node, attribute, std::move(tensor)));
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

  void rewrite_for_opset_11(Node& node) {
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

  /// Equal parts get their sizes spelled out: ONNX Runtime refuses `num_outputs` on an empty axis.
  void rewrite_split(Node& node) {
    if (step_.crosses(13)) {
      move_integers(node, "split", 1);
    }
    if (!step_.crosses(18) || node.input(1) != nullptr) {
      return;
    }
    const int64_t parts = std::ssize(node.outputs());
    const auto axis = node.attribute_or<int64_t>("axis", 0);
    const auto shape = types_->fact(node.input(0)).type.shape.value_or(std::vector<Dimension>());
    const int64_t index = axis < 0 ? axis + std::ssize(shape) : axis;
    if (index >= 0 && index < std::ssize(shape) && shape[index].size > parts) {
      node.set_attribute({.name = "num_outputs", .value = parts});
      return;
    }
    Value& sizes = append(node, "Shape", {node.input(0)});
    Value& whole = append(node, "Gather", {&sizes, &integer(node, axis)});
    Value& count = integer(node, parts);
    node.set_input(1, &append(node, "Expand", {&append(node, "Div", {&whole, &count}), &count}));
  }

  /// It used to act on all the axes from its own on.
  void rewrite_softmax(Node& node) {
    const auto axis = node.attribute_or<int64_t>("axis", 1);
    const auto& shape = types_->fact(node.input(0)).type.shape;
    node.set_attribute({.name = "axis", .value = int64_t{-1}});
    if (axis == -1 || (shape && axis + 1 == std::ssize(*shape)) || node.output(0) == nullptr) {
      return;
    }
    Value& sizes = append(node, "Shape", {node.input(0)});
    Value& rows = append(node, "Flatten", {node.input(0)});
    rows.producer()->add_attribute({.name = "axis", .value = axis});
    Value* const result = node.output(0);
    node.set_input(0, &rows);
    node.set_output(0, &node.graph().add_value(names_->fresh(result->name() + "_rows")));
    Node& reshape = node.graph().append({.type = "Reshape"}, {node.output(0), &sizes}, {});
    reshape.set_output(0, result);
    if (step_.to >= 14) {
      reshape.add_attribute({.name = "allowzero", .value = int64_t{1}});
    }
  }

  const TypedModel* types_;
  Step step_;
  NameSupply* names_;
};

Step step_to(const Model& model, int64_t opset) {
  return {find_opset_version(model.opsets, "").value_or(opset), opset};
}

}  // namespace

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
  OpsetUpgrader upgrader(types, step_to(model, opset), names);
  for (Node* const node : nodes) {
    upgrader.rewrite(*node);
  }
  import_domain(model, "");
  for (Opset& each : model.opsets) {
    each.version = is_default_domain(each.domain) ? opset : each.version;
  }
  model.format_version = std::max(model.format_version, format_version_for(opset));
}

}  // namespace graftwork::casting
