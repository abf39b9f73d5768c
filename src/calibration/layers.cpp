#include "calibration/layers.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <ranges>
#include <utility>

#include "graftwork/graph/copy.h"
#include "internal/tensor/cast.h"
#include "internal/tensor/view.h"

namespace graftwork::calibration {
namespace {

Layer::Step transposing(const Shape& shape, Shape permutation) {
  Shape after;
  for (const int64_t axis : permutation) {
    after.push_back(shape.at(axis));
  }
  return {shape, std::move(permutation), after};
}

bool keeps_order(const Node& node) {
  return std::ranges::any_of(
      std::array{"Identity", "Cast", "Reshape", "Flatten", "Squeeze", "Unsqueeze"},
      [&](const char* op) { return node.is(op); });
}

/// The weight behind an operand, and the steps from it. Null if anything else lies between.
const Value* trace_back(const Value* operand, const Inference& facts,
                        std::vector<Layer::Step>& steps) {
  for (const Node* node = operand->producer(); node != nullptr && !node->is("Constant");
       node = operand->producer()) {
    const ValueType& type = facts.fact(node->input(0)).type;
    const std::optional<Shape> before = type.fixed_shape();
    const std::optional<Shape> after = facts.fact(operand).type.fixed_shape();
    if (!before || !after || kind_of(type.dtype) != DTypeKind::Float ||
        (!keeps_order(*node) && !node->is("Transpose"))) {
      return nullptr;
    }
    Shape reversed(before->size());
    std::iota(reversed.rbegin(), reversed.rend(), 0);
    steps.insert(steps.begin(), keeps_order(*node)
                                    ? Layer::Step{*before, {}, *after}
                                    : transposing(*before, node->attribute_or("perm", reversed)));
    operand = node->input(0);
  }
  return operand;
}

/// Adds the steps from the operand to a matrix. False for a stack of several matrices.
bool lay_out(Layer& layer, size_t slot, const Shape& shape) {
  const Node& node = *layer.uses.front().node;
  const auto count = static_cast<int64_t>(count_elements(shape));
  if (node.is("Conv") && slot == 1 && shape.size() > 2) {
    Shape order(shape.size());
    std::iota(order.begin(), order.end(), 0);
    std::rotate(order.begin() + 1, order.begin() + 2, order.end());
    layer.steps.push_back(transposing(shape, order));
    layer.steps.push_back({layer.steps.back().after, {}, {shape[0], count / shape[0]}});
    layer.kernel.assign(shape.begin() + 2, shape.end());
    layer.groups = node.attribute_or<int64_t>("group", 1);
    return layer.groups > 0 && shape[0] % layer.groups == 0;
  }
  if (node.is("Conv") || shape.size() < 2 || shape.back() * shape[shape.size() - 2] != count) {
    return false;
  }
  const auto sums_columns = [&](size_t operand) {
    return (operand == 0) ==
           (node.attribute_or<int64_t>(operand == 0 ? "transA" : "transB", 0) == 0);
  };
  const Shape matrix(shape.end() - 2, shape.end());
  layer.steps.push_back({shape, {}, matrix});
  if (!sums_columns(slot)) {
    layer.steps.push_back(transposing(matrix, {1, 0}));
  }
  layer.uses.front().sums_last_axis = sums_columns(1 - slot);
  return true;
}

/// The constants that `prune` takes, by identity: a function may use a name of the main graph's.
std::map<const Constant*, Constant*> select_constants(const Model& model,
                                                      const PruneOptions& selection,
                                                      PruneReport& report) {
  Model by_magnitude = copy_model(model);
  report = prune(by_magnitude, selection);
  std::multimap<std::string, const ByteSource*> results;
  for (const ConstantSite& site : all_constants(by_magnitude)) {
    results.emplace(site.name, site.constant->tensor.source().get());
  }
  std::map<const Constant*, Constant*> selected;
  for (const ConstantSite& site : all_constants(model)) {
    const auto result = results.extract(results.lower_bound(site.name));
    if (result.mapped() != site.constant->tensor.source().get()) {
      selected.emplace(site.constant, site.constant);
    }
  }
  return selected;
}

const Constant* constant_in(const Value* value) {
  if (value == nullptr || value->producer() == nullptr) {
    return value != nullptr ? value->initializer() : nullptr;
  }
  const Attribute* const attribute = value->producer()->attribute("value");
  return attribute != nullptr ? attribute->get<Constant>() : nullptr;
}

Tensor in_memory(const Tensor& tensor) { return tensor_of(floats_of(tensor), tensor.shape()); }

bool sees_same_matrix(const Layer& one, const Layer& other) {
  const auto is_same = [](const Layer::Step& left, const Layer::Step& right) {
    return left.permutation == right.permutation && left.after == right.after;
  };
  return one.groups == other.groups && one.kernel == other.kernel &&
         one.input_width() == other.input_width() &&
         (std::ranges::equal(one.steps, other.steps, is_same) ||
          one.as_matrix(one.dense) == other.as_matrix(one.dense));
}

/// Whether anything but the layer's uses reads the weight's values, as it is or rearranged.
bool has_other_use(const Layer& layer) {
  std::unordered_set<const Node*> known;
  for (const Layer::Use& use : layer.uses) {
    known.insert(use.node);
  }
  for (std::vector pending = {layer.weight}; !pending.empty();) {
    const Value* const value = pending.back();
    pending.pop_back();
    for (const auto& [user, slot] : value->uses()) {
      if (slot == 0 && (keeps_order(*user) || user->is("Transpose")) &&
          user->output(0) != nullptr) {
        pending.push_back(user->output(0));
      } else if (!known.contains(user) && !user->is("Shape") && !user->is("Size") &&
                 !(slot == 1 && user->is("CastLike"))) {
        return true;
      }
    }
  }
  return false;
}

}  // namespace

Floats Layer::as_matrix(const Tensor& stored) const {
  Tensor tensor = stored;
  for (const Step& step : steps) {
    tensor = step.permutation.empty() ? reshape_tensor(tensor, step.after)
                                      : transpose_tensor(in_memory(tensor), step.permutation);
  }
  return floats_of(tensor);
}

Tensor Layer::as_stored(Floats matrix) const {
  Tensor tensor = tensor_of(std::move(matrix), steps.back().after);
  for (const Step& step : std::views::reverse(steps)) {
    Shape inverse(step.permutation.size());
    for (size_t axis = 0; axis < inverse.size(); ++axis) {
      inverse[step.permutation[axis]] = static_cast<int64_t>(axis);
    }
    tensor = inverse.empty() ? reshape_tensor(tensor, step.before)
                             : in_memory(transpose_tensor(tensor, inverse));
  }
  return cast_tensor(tensor, dense.dtype(), Overflow::ClampFinite);
}

std::vector<Layer> find_layers(const Model& model, const Inference& facts,
                               const PruneOptions& selection, PruneReport& report) {
  const auto selected = select_constants(model, selection, report);
  std::multimap<std::pair<std::string, Shape>, PruneReport::Pruned> wanted;
  for (const PruneReport::Pruned& entry : std::exchange(report.pruned, {})) {
    wanted.emplace(std::pair(entry.tensor.name, entry.tensor.shape), entry);
  }
  std::map<const Constant*, size_t> places;
  const std::unordered_set<const Value*> live = values_from_inputs(*model.graph);
  std::vector<Layer> layers;
  for (const Node& node : model.graph->nodes()) {
    const bool is_product = node.is("MatMul") || node.is("Gemm") || node.is("Conv");
    if (!is_product || node.inputs().size() < 2 ||
        live.contains(node.input(0)) == live.contains(node.input(1))) {
      continue;
    }
    const size_t slot = live.contains(node.input(0)) ? 1 : 0;
    Layer layer = {.uses = {{&node, node.input(1 - slot)}}};
    const std::optional<Shape> shape = facts.fact(node.input(slot)).type.fixed_shape();
    const Value* const weight = shape ? trace_back(node.input(slot), facts, layer.steps) : nullptr;
    const Constant* const constant = constant_in(weight);
    if (!selected.contains(constant) || !shape || !lay_out(layer, slot, *shape) ||
        layer.input_width() % 4 != 0) {
      continue;
    }
    layer.constant = selected.at(constant);
    layer.dense = constant->tensor;
    layer.weight = weight;
    const auto [place, is_new] = places.emplace(constant, layers.size());
    if (is_new) {
      layer.entry = wanted.extract({weight->name(), layer.dense.shape()}).mapped();
      layers.push_back(std::move(layer));
    } else if (Layer& first = layers[place->second]; sees_same_matrix(first, layer)) {
      first.uses.push_back(layer.uses.front());
    }
  }
  std::erase_if(layers, [&](const Layer& layer) {
    const bool is_partial = has_other_use(layer);
    if (is_partial) {
      report.skipped.push_back({layer.entry.tensor, Obstacle::NotCalibrated,
                                "calibration cannot see the inputs of all its uses"});
    }
    return is_partial;
  });
  for (const auto& [name, entry] : wanted) {
    report.skipped.push_back({entry.tensor, Obstacle::NotCalibrated,
                              "calibration takes one unquantized matrix or kernel of a MatMul, "
                              "Gemm or Conv of the main graph"});
  }
  return layers;
}

}  // namespace graftwork::calibration
