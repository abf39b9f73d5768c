#include "convert/keras/schedule.h"

#include <algorithm>
#include <ranges>

namespace graftwork::keras {
namespace {

Error bad_wiring(const std::string& layer, const std::string& cause) {
  return {ErrorCode::InvalidInput, cause, {}, describe("layer", layer)};
}

bool is_input(const LayerSpec& layer) { return layer.class_name == "InputLayer"; }

}  // namespace

Schedule::Schedule(const LayerSpec& model) : model_(&model) {
  for (const LayerSpec& layer : model.layers) {
    if (!layer_by_name_.emplace(layer.name, layer_by_name_.size()).second) {
      throw bad_wiring(layer.name, "is in the model twice");
    }
  }

  // Keras goes by the longest distance to an output, and among equals by which it met first. A
  // shared layer is never nearer than at a later call.
  std::map<Step, size_t> distances;
  std::vector<size_t> layer_distances(model.layers.size());
  const auto raise = [&](const Step& step, size_t least) {
    const auto [entry, is_new] = distances.emplace(step, least);
    if (is_new && !is_input(model.layers[step.layer])) {
      steps_.push_back(step);
    }
    entry->second = std::max(entry->second, least);
    return entry->second;
  };
  const std::vector<Step> post_order = find_post_order();
  for (const Step& step : std::views::reverse(post_order)) {
    const size_t distance = raise(step, layer_distances[step.layer]);
    layer_distances[step.layer] = distance;
    for (const Step& source : sources_of(step)) {
      raise(source, distance + 1);
    }
  }
  std::ranges::stable_sort(steps_, std::greater(),
                           [&](const Step& step) { return distances.at(step); });
}

Step Schedule::source_of(const TensorName& tensor) const {
  const auto found = layer_by_name_.find(tensor.layer);
  if (found == layer_by_name_.end()) {
    throw bad_wiring(tensor.layer, "is used, but is not in the model");
  }
  const LayerSpec& layer = model_->layers[found->second];
  if (tensor.call < 0 || tensor.call >= (is_input(layer) ? 1 : std::ssize(layer.calls))) {
    throw bad_wiring(tensor.layer, "has fewer calls than the model uses");
  }
  return {found->second, static_cast<size_t>(tensor.call)};
}

std::vector<Step> Schedule::sources_of(const Step& step) const {
  const LayerSpec& layer = model_->layers[step.layer];
  std::vector<Step> sources;
  if (is_input(layer)) {
    return sources;
  }
  const CallSpec& call = layer.calls[step.call];
  for (const Setting& arguments : {Setting{call.arguments}, Setting{call.keywords}}) {
    for (const TensorName& tensor : tensors_in(arguments)) {
      sources.push_back(source_of(tensor));
    }
  }
  return sources;
}

std::vector<Step> Schedule::find_post_order() const {
  struct Visit {
    Step step;
    bool is_leaving = false;
  };
  std::vector<Visit> stack;
  for (const TensorName& output : std::views::reverse(model_->outputs)) {
    stack.push_back({source_of(output)});
  }
  std::map<Step, bool> is_finished;
  std::vector<Step> order;
  while (!stack.empty()) {
    const auto [step, is_leaving] = stack.back();
    stack.pop_back();
    const auto [state, is_new] = is_finished.emplace(step, false);
    if (is_leaving) {
      state->second = true;
      order.push_back(step);
    } else if (is_new) {
      stack.push_back({step, true});
      const std::vector<Step> sources = sources_of(step);
      for (const Step& source : std::views::reverse(sources)) {
        stack.push_back({source});
      }
    } else if (!state->second) {
      throw bad_wiring(model_->layers[step.layer].name, "depends on its own result");
    }
  }
  return order;
}

}  // namespace graftwork::keras
