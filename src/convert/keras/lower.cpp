// The ends of a converted model: its inputs, its outputs and the file behind it.

#include <fmt/format.h>

#include <algorithm>

#include "convert/keras/converter.h"
#include "convert/tensorflow_builder.h"
#include "graftwork/convert/keras.h"

namespace graftwork::keras {
namespace {

using convert::ImportBuilder;
using InputShapes = std::map<std::string, std::vector<Dimension>>;

Expr add_input(ImportBuilder& builder, const LayerSpec& layer, const InputShapes& given_shapes) {
  const auto* const sizes = input_shape(layer).get<Setting::List>();
  if (layer.class_name != "InputLayer" || sizes == nullptr) {
    throw Error(ErrorCode::InvalidInput, "has no shape; build the model before saving it", {},
                describe("input", layer.name));
  }
  const auto given = given_shapes.find(layer.name);
  const bool is_given = given != given_shapes.end() && given->second.size() == sizes->size();
  std::vector<Dimension> shape;
  for (const Setting& size : *sizes) {
    if (!size.is_null() && !is_given) {
      shape.push_back({.size = to_integer("an input's size", size)});
    } else if (!size.is_null() && given->second[shape.size()].is_fixed()) {
      shape.push_back({.size = given->second[shape.size()].size});
    } else {
      shape.push_back(
          {.symbol = shape.empty() ? "batch" : fmt::format("{}_{}", layer.name, shape.size())});
    }
  }
  const auto is_negative = [](const Dimension& each) { return each.size.value_or(0) < 0; };
  if (builder.reserve(layer.name) != layer.name || std::ranges::any_of(shape, is_negative)) {
    throw Error(ErrorCode::InvalidInput, "is there twice, or has a negative size", {},
                describe("input", layer.name));
  }
  const DType dtype = input_dtype(layer);
  return builder.input(layer.name, {dtype == DType::Undefined ? DType::Float32 : dtype, shape});
}

void lower_into(Model& model, const KerasFile& file, const InputShapes& input_shapes) {
  const LayerSpec& source = file.model;
  convert::TensorFlowBuilder builder(model);  // Some layers are written as TensorFlow's operators.
  Converter converter(file, builder);
  const Schedule schedule(source);
  Values inputs;
  for (const TensorName& input : source.inputs) {
    inputs.emplace_back(
        add_input(builder, source.layers[schedule.source_of(input).layer], input_shapes));
  }
  const std::vector<Values> outputs = converter.run(inputs);
  for (size_t index = 0; index < outputs.size(); ++index) {
    // A layer's later outputs are "name_1", "name_2" and so on.
    for (const Masked& result : outputs[index]) {
      builder.output(result.data(), builder.reserve(source.outputs[index].layer));
    }
  }
  if (model.graph->outputs().empty()) {
    throw Error(ErrorCode::InvalidInput, "the model has no output");
  }
  remove_dead_nodes(*model.graph);  // Masks that nothing reads.
}

}  // namespace

bool is_keras(const std::filesystem::path& path) { return is_keras_file(path); }

Model lower(const std::filesystem::path& path, int64_t opset, const InputShapes& input_shapes) {
  const KerasFile file = load_keras(path);
  const std::string& name = file.model.name;
  Model model = convert::empty_model(name.empty() ? "converted" : name, opset);
  model.origin.other_inputs = file.files;
  try {
    lower_into(model, file, input_shapes);
  } catch (const Error& error) {
    throw error.located(path);
  }
  return model;
}

}  // namespace graftwork::keras
