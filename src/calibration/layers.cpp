#include "internal/calibration/layers.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "internal/tensor/cast.h"
#include "internal/tensor/view.h"

namespace graftwork::calibration {
namespace {

Tensor in_memory(const Tensor& tensor) { return tensor_of(floats_of(tensor), tensor.shape()); }

/// Makes layers of the uses that the weight analysis has found.
class LayerFinder {
 public:
  LayerFinder(const Model& model, const Inference& facts)
      : facts_(&facts), live_(values_from_inputs(*model.graph)) {
    for (const Node& node : model.graph->nodes()) {
      positions_.emplace(&node, positions_.size());
    }
  }

  /// Returns why the weight gets no layer; empty if it gets one.
  std::string add(const ConstantInfo& info) {
    std::vector<Layer> seen;
    for (const WeightUse& use : info.uses) {
      if (std::optional<Layer> layer = as_layer(use)) {
        seen.push_back(std::move(*layer));
      }
    }
    if (seen.empty()) {
      return "calibration takes one unquantized matrix or kernel of a MatMul, Gemm or Conv of the "
             "main graph";
    }
    sort(seen);
    Layer layer = seen.front();
    layer.uses.clear();
    for (const Layer& each : seen) {
      if (each.layout == layer.layout && each.groups == layer.groups &&
          each.kernel == layer.kernel) {
        layer.uses.push_back(each.uses.front());
      }
    }
    if (layer.uses.size() != info.uses.size()) {
      return "calibration cannot see the inputs of all its uses";
    }
    layer.label = label_of(info);
    layer.axis = info.reduction.value_or(Reduction()).axis;
    layer.constant = info.site.constant;
    layer.original = info.tensor();
    layers_.push_back(std::move(layer));
    return {};
  }

  std::vector<Layer> finish() && {
    sort(layers_);
    return std::move(layers_);
  }

 private:
  std::optional<Layer> as_layer(const WeightUse& use) const {
    if (!use.matrix || !positions_.contains(use.node)) {
      return std::nullopt;
    }
    const Node& node = *use.node;
    const std::optional<Shape> shape = facts_->fact(node.input(use.slot)).type.fixed_shape();
    const size_t data_slot = use.slot == 0 ? 1 : 0;
    if (!(node.is("MatMul") || node.is("Gemm") || node.is("Conv")) || !shape ||
        !live_.contains(node.input(data_slot))) {
      return std::nullopt;
    }
    Layer layer = {.uses = {{&node, node.input(data_slot), sums_last_axis(node, data_slot)}},
                   .layout = *use.matrix};
    if (node.is("Conv")) {
      layer.groups = node.attribute_or<int64_t>("group", 1);
      layer.kernel.assign(shape->begin() + 2, shape->end());
    }
    const bool is_sound = layer.groups > 0 && layer.output_width() % layer.groups == 0;
    return is_sound ? std::optional(layer) : std::nullopt;
  }

  void sort(std::vector<Layer>& layers) const {
    std::ranges::sort(layers, {},
                      [&](const Layer& layer) { return positions_.at(layer.uses.front().node); });
  }

  const Inference* facts_;
  std::unordered_set<const Value*> live_;
  std::unordered_map<const Node*, size_t> positions_;  ///< Of the main graph's nodes.
  std::vector<Layer> layers_;
};

}  // namespace

Floats Layer::as_matrix(const Tensor& stored) const {
  if (std::ranges::is_sorted(layout.permutation)) {
    return floats_of(stored);
  }
  return floats_of(
      transpose_tensor(reshape_tensor(in_memory(stored), layout.factors), layout.permutation));
}

Tensor Layer::as_stored(Floats matrix) const {
  Shape sizes;
  Shape inverse(layout.permutation.size());
  for (const int64_t axis : layout.permutation) {
    inverse[axis] = std::ssize(sizes);
    sizes.push_back(layout.factors[axis]);
  }
  Tensor tensor = tensor_of(std::move(matrix), sizes);
  if (!std::ranges::is_sorted(inverse)) {
    tensor = in_memory(transpose_tensor(tensor, inverse));
  }
  return cast_tensor(reshape_tensor(tensor, original.shape()), original.dtype(),
                     Overflow::ClampFinite);
}

FoundLayers find_layers(const Model& model, const Inference& facts,
                        const std::vector<ConstantInfo>& weights) {
  LayerFinder finder(model, facts);
  FoundLayers found;
  for (const ConstantInfo& info : weights) {
    if (std::string reason = finder.add(info); !reason.empty()) {
      found.refused.push_back({label_of(info), std::move(reason)});
    }
  }
  found.layers = std::move(finder).finish();
  return found;
}

}  // namespace graftwork::calibration
