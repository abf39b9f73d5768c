#include "formats/keras/wiring.h"

#include <algorithm>
#include <functional>
#include <map>
#include <optional>

namespace graftwork::keras {
namespace {

using Change = std::function<std::optional<Setting>(const Setting&)>;

constexpr std::string_view kConstantMark = "_CONSTANT_VALUE";

/// Replaces the outermost parts for which `change` gives something.
void rewrite(Setting& setting, const Change& change) {
  if (std::optional<Setting> changed = change(setting)) {
    setting = std::move(*changed);
  } else if (auto* const list = std::get_if<Setting::List>(&setting.value)) {
    for (Setting& item : *list) {
      rewrite(item, change);
    }
  } else if (auto* const map = std::get_if<Setting::Map>(&setting.value)) {
    for (Setting::Entry& entry : *map) {
      rewrite(entry.setting, change);
    }
  }
}

void rewrite_calls(LayerSpec& model, const Change& change) {
  for (LayerSpec& layer : model.layers) {
    for (CallSpec& call : layer.calls) {
      for (Setting& argument : call.arguments) {
        rewrite(argument, change);
      }
      for (Setting::Entry& keyword : call.keywords) {
        rewrite(keyword.setting, change);
      }
    }
  }
}

/// From [layer, call, output], which may have keywords after it.
std::optional<Setting> read_triple(const Setting& setting) {
  const auto* const list = setting.get<Setting::List>();
  if (list == nullptr || list->size() < 3 || list->size() > 4) {
    return std::nullopt;
  }
  const std::string layer = list->front().text();
  if (layer == kConstantMark) {
    return (*list)[2];
  }
  const auto* const call = (*list)[1].get<int64_t>();
  const auto* const output = (*list)[2].get<int64_t>();
  if (layer.empty() || layer == "..." || call == nullptr || output == nullptr || *call < 0 ||
      *output < 0) {
    return std::nullopt;
  }
  return Setting{TensorName{layer, *call, *output}};
}

std::optional<Setting> read_keras_tensor(const Setting& setting) {
  if (setting["class_name"].text() != "__keras_tensor__") {
    return std::nullopt;
  }
  return read_triple(setting["config"]["keras_history"]);
}

template <typename Container>
Container contents_of(const Setting& setting) {
  return setting.get<Container>() != nullptr ? *setting.get<Container>() : Container();
}

CallSpec read_keras3_call(Setting node) {
  rewrite(node, read_keras_tensor);
  return {contents_of<Setting::List>(node["args"]), contents_of<Setting::Map>(node["kwargs"])};
}

/// Keras 2 stores the first argument alone, and repeats the others with each tensor in it.
CallSpec read_keras2_call(Setting node) {
  Setting keywords;
  rewrite(node, [&](const Setting& part) {
    std::optional<Setting> tensor = read_triple(part);
    if (tensor && part.get<Setting::List>()->size() == 4) {
      keywords = part.get<Setting::List>()->back();
    }
    return tensor;
  });
  rewrite(keywords, read_triple);
  return {{std::move(node)}, contents_of<Setting::Map>(keywords)};
}

std::vector<TensorName> read_ends(Setting ends) {
  rewrite(ends, read_triple);
  return tensors_in(ends);
}

/// Keras 2 counts the making of a nested model as its first call, unless it had no input shape.
/// Every call is referred to, so the lowest number tells.
void renumber_keras2_calls(LayerSpec& model) {
  std::map<std::string, int64_t> first_call;
  for (const LayerSpec& layer : model.layers) {
    first_call[layer.name] = layer.is_model() ? 1 : 0;
  }
  const auto note = [&](const TensorName& tensor) {
    first_call[tensor.layer] = std::min(first_call[tensor.layer], tensor.call);
  };
  std::ranges::for_each(model.outputs, note);
  rewrite_calls(model, [&](const Setting& part) -> std::optional<Setting> {
    if (const auto* const tensor = part.get<TensorName>()) {
      note(*tensor);
    }
    return std::nullopt;
  });

  for (TensorName& output : model.outputs) {
    output.call -= first_call[output.layer];
  }
  rewrite_calls(model, [&](const Setting& part) -> std::optional<Setting> {
    const auto* const tensor = part.get<TensorName>();
    if (tensor == nullptr) {
      return std::nullopt;
    }
    return Setting{
        TensorName{tensor->layer, tensor->call - first_call[tensor->layer], tensor->output}};
  });
}

/// Keras 3 does so only for a functional model, and only in the list of outputs.
void renumber_keras3_outputs(LayerSpec& model) {
  for (TensorName& output : model.outputs) {
    const auto layer = std::ranges::find(model.layers, output.layer, &LayerSpec::name);
    if (layer != model.layers.end() && layer->class_name == "Functional") {
      --output.call;
    }
  }
}

LayerSpec implied_input(const LayerSpec& model, const Setting& built_shape) {
  const LayerSpec* first = &model.layers.front();
  LayerSpec input = {.class_name = "InputLayer", .name = first->name + "_input"};
  while (first->is_model() && !first->layers.empty()) {
    first = &first->layers.front();
  }
  input.config.set("batch_shape", built_shape);
  for (const char* const key : {"batch_input_shape", "batch_shape"}) {
    if (!first->config[key].is_null()) {
      input.config.set("batch_shape", first->config[key]);
      input.config.set("dtype", first->config["dtype"]);
    }
  }
  return input;
}

}  // namespace

std::vector<CallSpec> read_calls(const Setting& nodes) {
  std::vector<CallSpec> calls;
  for (const Setting& node : contents_of<Setting::List>(nodes)) {
    const bool is_keras3 = !node["args"].is_null() && !node["kwargs"].is_null();
    calls.push_back(is_keras3 ? read_keras3_call(node) : read_keras2_call(node));
  }
  return calls;
}

void wire_functional(LayerSpec& model, const Setting& config, int version) {
  model.inputs = read_ends(config["input_layers"]);
  model.outputs = read_ends(config["output_layers"]);
  if (model.inputs.empty() || model.outputs.empty()) {
    throw Error(ErrorCode::InvalidInput, "lists no inputs or no outputs", {},
                describe("model", model.name));
  }
  if (version == 2) {
    renumber_keras2_calls(model);
  } else {
    renumber_keras3_outputs(model);
  }
}

void wire_sequential(LayerSpec& model, const Setting& built_shape) {
  if (model.layers.empty()) {
    throw Error(ErrorCode::InvalidInput, "has no layers", {}, describe("model", model.name));
  }
  if (model.layers.front().class_name != "InputLayer") {
    model.layers.insert(model.layers.begin(), implied_input(model, built_shape));
  }
  TensorName last = {model.layers.front().name};
  model.inputs = {last};
  for (LayerSpec& layer : std::span(model.layers).subspan(1)) {
    layer.calls = {CallSpec{.arguments = {Setting{last}}}};
    last = {layer.name, 0, TensorName::kEveryOutput};
  }
  model.outputs = {last};
}

}  // namespace graftwork::keras
