#include "formats/keras/layer_config.h"

#include <cctype>

#include "formats/keras/wiring.h"
#include "internal/base/text.h"

namespace graftwork::keras {
namespace {

/// As Keras has it: "Conv2DTranspose" is "conv2d_transpose", and "PReLU" is "p_re_lu".
std::string snake_case(const std::string& name) {
  const auto is_lower = [&](size_t index) {
    return index < name.size() && std::islower(static_cast<unsigned char>(name[index])) != 0;
  };
  std::string result;
  for (size_t index = 0; index < name.size(); ++index) {
    const bool is_upper = std::isupper(static_cast<unsigned char>(name[index])) != 0;
    if (is_upper && index > 0 && (is_lower(index - 1) || is_lower(index + 1))) {
      result += '_';
    }
    result += name[index];
  }
  return lower_case(result);
}

/// An .h5 file names no modules.
bool is_keras_module(const std::string& module) {
  const std::string package = module.substr(0, module.find('.'));
  return package.empty() || package == "keras" || package == "tf_keras";
}

/// An archive names the class of a user's script without a module.
bool is_custom(const Setting& object) {
  return !is_keras_module(object["module"].text()) ||
         (object["module"].is_null() && !object["registered_name"].text().empty());
}

Setting::Map entries_of(const Setting& map) {
  return map.get<Setting::Map>() != nullptr ? *map.get<Setting::Map>() : Setting::Map();
}

void read_model(LayerSpec& model, const Setting& object, int version) {
  const Setting& config = object["config"];
  // Before Keras 2.2.3, the configuration of a Sequential model is its list of layers.
  const Setting& layers = config.get<Setting::List>() != nullptr ? config : config["layers"];
  if (layers.get<Setting::List>() == nullptr) {
    throw Error(ErrorCode::InvalidInput, "has no list of layers", {},
                describe("model", model.name));
  }
  for (const Setting& layer : *layers.get<Setting::List>()) {
    model.layers.push_back(read_layer(layer, version));
  }
  model.config.set("trainable", config["trainable"]);
  if (model.class_name != "Sequential" && model.class_name != "Pipeline") {
    wire_functional(model, config, version);
    return;
  }
  const Setting& built_shape = config["build_input_shape"];
  wire_sequential(model,
                  built_shape.is_null() ? object["build_config"]["input_shape"] : built_shape);
}

/// In an .h5 file, only its settings tell the operation Add from the layer Add.
bool is_keras3_operation(const LayerSpec& layer) {
  return layer.config["trainable"].is_null() && !layer.calls.empty() &&
         !layer.class_name.starts_with("SpatialDropout") && layer.class_name != "Discretization";
}

/// Keras 3 has its settings in the configuration, where Keras 2 has them in each call.
void make_operation(LayerSpec& layer, const std::string& class_name, const Setting& settings) {
  for (CallSpec& call : layer.calls) {
    for (const Setting::Entry& entry : entries_of(settings)) {
      call.keywords.push_back(entry);
    }
  }
  layer.class_name = class_name;
  layer.is_operation = true;
  layer.config = {};
}

/// RNN(LSTMCell(...)) is an LSTM, and so on.
void absorb_cell(LayerSpec& layer) {
  const Setting cell = layer.config["cell"];
  const std::string kind = cell["class_name"].text();
  if (const auto* const cells = cell["config"]["cells"].get<Setting::List>();
      cells != nullptr && kind == "StackedRNNCells" && !is_custom(cell)) {
    for (const Setting& each : *cells) {
      LayerSpec& inner =
          layer.layers.emplace_back(LayerSpec{.class_name = "RNN",
                                              .name = each["config"]["name"].text(),
                                              .slot = snake_case(each["class_name"].text())});
      inner.config.set("cell", each);
      absorb_cell(inner);
    }
    layer.class_name = kind;
    layer.config.set("cell", {});
    return;
  }
  if (is_custom(cell) || (kind != "LSTMCell" && kind != "GRUCell" && kind != "SimpleRNNCell")) {
    layer.class_name += " of " + kind;
    return;
  }
  layer.class_name = kind.substr(0, kind.rfind("Cell"));
  layer.config.set("cell", {});
  for (const auto& [key, setting] : entries_of(cell["config"])) {
    if (key != "trainable" || !setting.is_true()) {
      layer.config.set(key, setting);
    }
  }
}

void read_wrapped_layers(LayerSpec& wrapper, int version) {
  wrapper.layers.push_back(read_layer(wrapper.config["layer"], version));
  if (wrapper.class_name != "Bidirectional") {
    return;
  }
  if (const Setting& given = wrapper.config["backward_layer"]; !given.is_null()) {
    wrapper.layers.push_back(read_layer(given, version));
    return;
  }
  // Only the settings: a copy of wrappers inside wrappers would double at each level.
  const LayerSpec& forward = wrapper.layers.front();
  LayerSpec backward = {.class_name = forward.class_name,
                        .name = "backward_" + forward.name,
                        .is_custom = forward.is_custom,
                        .config = forward.config};
  backward.config.set("go_backwards", {!forward.config["go_backwards"].is_true()});
  wrapper.layers.push_back(std::move(backward));
}

}  // namespace

LayerSpec read_layer(const Setting& object, int version) {
  const Setting& config = object["config"];
  const std::string kind = object["class_name"].text();
  if (kind.empty()) {
    throw Error(ErrorCode::InvalidInput, "its configuration has a layer with no class");
  }
  LayerSpec layer = {.class_name = kind,
                     .name = (object["name"].is_null() ? config : object)["name"].text(),
                     .is_custom = is_custom(object),
                     .calls = read_calls(object["inbound_nodes"]),
                     .slot = snake_case(kind),
                     .is_repeated = !object["shared_object_id"].is_null()};
  if (layer.name.empty()) {
    layer.name = layer.slot;
  }
  if (!layer.is_custom &&
      (kind == "Sequential" || kind == "Functional" || kind == "Model" || kind == "Pipeline")) {
    read_model(layer, object, version);
    return layer;
  }
  layer.config = config;
  if (layer.is_custom || kind == "InputLayer") {
    return layer;
  }
  if (kind == "TFOpLambda" || kind == "SlicingOpLambda") {
    make_operation(layer, "tf." + config["function"].text(), {});
  } else if (version == 3 && is_keras3_operation(layer)) {
    make_operation(layer, "ops." + kind, config);
  } else if (kind == "RNN") {
    absorb_cell(layer);
  } else if (kind == "TimeDistributed" || kind == "Bidirectional" ||
             kind == "SpectralNormalization") {
    read_wrapped_layers(layer, version);
  }
  return layer;
}

}  // namespace graftwork::keras
