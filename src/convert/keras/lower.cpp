// The ends of a converted model: its inputs, its outputs and the file behind it.

#include <fmt/format.h>

#include "convert/keras/converter.h"
#include "graftwork/convert/keras.h"

namespace graftwork::keras {
namespace {

using InputShapes = std::map<std::string, std::vector<Dimension>>;

Variable add_input(Network& network, const LayerSpec& layer, const InputShapes& given_shapes) {
  const auto* const sizes = input_shape(layer).get<Setting::List>();
  if (layer.class_name != "InputLayer" || sizes == nullptr) {
    throw Error(ErrorCode::InvalidInput, "has no shape; build the model before saving it", {},
                describe("input", layer.name));
  }
  const auto given = given_shapes.find(layer.name);
  const bool is_given = given != given_shapes.end() && given->second.size() == sizes->size();
  std::vector<Dim> shape;
  for (const Setting& size : *sizes) {
    if (!size.is_null() && !is_given) {
      shape.emplace_back(to_integer("an input's size", size));
    } else if (!size.is_null() && given->second[shape.size()].is_fixed()) {
      shape.emplace_back(given->second[shape.size()].size.value_or(0));
    } else {
      shape.emplace_back(shape.empty() ? "batch" : fmt::format("{}_{}", layer.name, shape.size()));
    }
  }
  const DType dtype = input_dtype(layer);
  return network.input(layer.name, dtype == DType::Undefined ? DType::Float32 : dtype, shape);
}

/// A layer's later outputs are "name_1", "name_2" and so on.
void add_output(Network& network, const Variable& result, const std::string& layer) {
  std::string name = layer;
  for (size_t number = 1; network.find_variable(name); ++number) {
    name = fmt::format("{}_{}", layer, number);
  }
  network.mark_output(result, name);
}

Model lower_file(const KerasFile& file, int64_t opset, const InputShapes& input_shapes) {
  const LayerSpec& model = file.model;
  Converter converter(file, opset);
  Network& network = converter.network();
  const Schedule schedule(model);
  Values inputs;
  for (const TensorName& input : model.inputs) {
    inputs.emplace_back(
        add_input(network, model.layers[schedule.source_of(input).layer], input_shapes));
  }
  const std::vector<Values> outputs = converter.run(inputs);
  for (size_t index = 0; index < outputs.size(); ++index) {
    for (const Masked& result : outputs[index]) {
      add_output(network, result.data(), model.outputs[index].layer);
    }
  }
  network.remove_unused();  // Masks that nothing reads.
  return network.to_model();
}

}  // namespace

bool is_keras(const std::filesystem::path& path) { return is_keras_file(path); }

Model lower(const std::filesystem::path& path, int64_t opset, const InputShapes& input_shapes) {
  const KerasFile file = load_keras(path);
  try {
    Model model = lower_file(file, opset, input_shapes);
    model.origin.other_inputs.push_back(file.file);
    return model;
  } catch (const Error& error) {
    // The builder would name a line of this program.
    throw Error(error.code(), error.cause(), path, error.subject());
  }
}

}  // namespace graftwork::keras
