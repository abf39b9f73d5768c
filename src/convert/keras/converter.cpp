#include "convert/keras/converter.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "convert/complex.h"
#include "internal/base/text.h"

namespace graftwork::keras {
namespace {

/// The results of a model's calls so far.
class Results {
 public:
  explicit Results(const Schedule& schedule) : schedule_(&schedule) {}

  void set(const Step& step, Values values) { values_[step] = std::move(values); }

  Values find(const TensorName& tensor) const {
    const auto found = values_.find(schedule_->source_of(tensor));
    if (found == values_.end() ||
        (!found->second.empty() && tensor.output >= std::ssize(found->second))) {
      throw Error(ErrorCode::InvalidInput, "is used for a tensor that it does not give", {},
                  describe("layer", tensor.layer));
    }
    const Values& all = found->second;
    return all.empty() || tensor.output == TensorName::kEveryOutput ? all
                                                                    : Values{all[tensor.output]};
  }

  /// Nothing if a tensor is missing.
  std::optional<std::vector<Argument>> arguments_of(const CallSpec& call) const {
    std::vector<Argument> arguments;
    for (const Setting& literal : call.arguments) {
      arguments.push_back({.literal = literal});
    }
    for (const auto& [keyword, literal] : call.keywords) {
      arguments.push_back({keyword, literal});
    }
    for (Argument& argument : arguments) {
      for (const TensorName& tensor : tensors_in(argument.literal)) {
        const Values values = find(tensor);
        if (values.empty()) {
          return std::nullopt;
        }
        argument.tensors.insert(argument.tensors.end(), values.begin(), values.end());
      }
    }
    return arguments;
  }

 private:
  const Schedule* schedule_;
  std::map<Step, Values> values_;
};

bool has_complex(const Values& values) {
  return std::ranges::any_of(values, convert::is_complex, &Masked::data);
}

Values build_with_masks(const LayerBuilder& build, Masks masks, Call& call) {
  if (masks == Masks::Refuse && std::ranges::any_of(call.inputs(), &Masked::has_mask)) {
    throw unsupported("a mask reaches it, and its use of masks is not supported");
  }
  Values results = build(call);
  const bool passes = masks == Masks::Pass || (masks == Masks::PassInKeras3 && call.version() == 3);
  if (passes && !results.empty()) {
    const Masked& input = call.input();
    Masked& result = results.front();
    result =
        result.data().value() == input.data().value() ? input : Masked(result.data(), input.mask());
  }
  return results;
}

}  // namespace

DType input_dtype(const LayerSpec& layer) {
  const Setting& dtype = layer.config["dtype"];
  if (dtype.is_null()) {
    return DType::Undefined;
  }
  for (const DType each : {DType::Float32, DType::Float16, DType::Float64, DType::Bool, DType::Int8,
                           DType::Int16, DType::Int32, DType::Int64, DType::UInt8, DType::UInt16,
                           DType::UInt32, DType::UInt64, DType::String}) {
    if (name_of(each) == dtype.text()) {
      return each;
    }
  }
  throw bad_setting("dtype", dtype);
}

const Setting& input_shape(const LayerSpec& layer) {
  const Setting& shape = layer.config["batch_shape"];
  return shape.is_null() ? layer.config["batch_input_shape"] : shape;
}

Converter::Converter(const KerasFile& file, Builder& builder)
    : model_(&file.model),
      context_{.builder = &builder, .version = file.version, .minor_version = file.minor_version} {
  context_.apply = [this](const LayerSpec& layer, const Masked& input) {
    return apply(layer, {Argument{.tensors = {input}}});
  };
  for (const LayerSpec& layer : model_->layers) {
    prepare(layer, layer.name);
  }
  // A refused layer may itself be why the weights of the model around it do not add up.
  const bool is_all_known = refusals_.empty();
  for (const LayerSpec* const layer : with_bad_weights_) {
    prepared_.at(layer).build = {};
    if (is_all_known) {
      refuse(*layer, layer->weights_fault);
    }
  }
  if (std::ranges::any_of(
          refused_, [](const LayerSpec* layer) { return layer->class_name == "InputLayer"; })) {
    throw_refusals();
  }
}

void Converter::prepare(const LayerSpec& layer, const std::string& path) {
  Prepared& prepared = prepared_[&layer];
  prepared.path = path;
  if (!layer.weights_fault.empty()) {
    with_bad_weights_.push_back(&layer);
  }
  try {
    if (layer.is_model()) {
      prepared.build = [this](Call& call) { return run_nested(call); };
    } else {
      prepare_layer(layer, prepared);
    }
  } catch (const Error& error) {
    refuse(layer, error.cause());
  }
  for (const LayerSpec& inner : layer.layers) {
    prepare(inner, path + "/" + inner.name);
  }
}

void Converter::prepare_layer(const LayerSpec& layer, Prepared& prepared) const {
  Settings settings(layer, context_.version);
  if (layer.class_name == "InputLayer") {
    input_dtype(layer);
    settings.ignore({"dtype", "batch_shape"});
    for (const char* const feature : {"sparse", "ragged", "optional"}) {
      settings.require_off(feature);
    }
    settings.finish();
    return;
  }
  if (layer.class_name == "Lambda") {
    throw unsupported("it is Python code");
  }
  const Rule* const rule = layer.is_custom ? nullptr : find_rule(layer.class_name);
  if (rule == nullptr) {
    throw unsupported(layer.is_custom ? "it is a custom layer" : "it is custom or not supported");
  }
  LayerBuilder build = rule->prepare(settings);
  settings.finish();
  prepared.build = std::move(build);
  prepared.masks = rule->masks;
  prepared.takes_complex = rule->takes_complex;
}

void Converter::refuse(const LayerSpec& layer, const std::string& cause) {
  if (refused_.insert(&layer).second) {
    refusals_.push_back(
        fmt::format("'{}' ({}): {}", prepared_.at(&layer).path, layer.class_name, cause));
  }
}

void Converter::throw_refusals() const {
  if (!refusals_.empty()) {
    throw unsupported(
        fmt::format("cannot convert {}: {}. A SavedModel from Keras's model.export may convert",
                    count_of(refusals_.size(), "layer"), fmt::join(refusals_, "; ")));
  }
}

std::vector<Values> Converter::run(const Values& inputs) {
  std::vector<Values> outputs = run_model(*model_, inputs);
  throw_refusals();
  if (std::ranges::any_of(outputs, has_complex)) {
    throw unsupported("has a complex output, which ONNX Runtime lacks; give its two parts instead");
  }
  return outputs;
}

std::vector<Values> Converter::run_model(const LayerSpec& model, const Values& inputs) {
  const Schedule schedule(model);
  Results results(schedule);
  if (inputs.size() != model.inputs.size()) {
    throw unsupported(fmt::format("it is given {}, but takes {}", count_of(inputs.size(), "tensor"),
                                  model.inputs.size()));
  }
  for (size_t index = 0; index < inputs.size(); ++index) {
    const Step source = schedule.source_of(model.inputs[index]);
    const LayerSpec& layer = model.layers[source.layer];
    Masked input = inputs[index];
    if (const auto* const shape = input_shape(layer).get<Setting::List>()) {
      require_rank(input.data(), std::ssize(*shape));
    }
    if (const DType dtype = input_dtype(layer);
        dtype != DType::Undefined && dtype != input.data().dtype()) {
      input = {cast(input.data(), dtype), input.mask()};
    }
    results.set(source, {input});
  }
  for (const Step& step : schedule.steps()) {
    const LayerSpec& layer = model.layers[step.layer];
    std::optional<std::vector<Argument>> arguments = results.arguments_of(layer.calls[step.call]);
    results.set(step, arguments ? apply(layer, std::move(*arguments)) : Values());
  }
  std::vector<Values> outputs;
  for (const TensorName& output : model.outputs) {
    outputs.push_back(results.find(output));
  }
  return outputs;
}

Values Converter::run_nested(Call& call) {
  Values results;
  for (const Values& output : run_model(call.layer(), call.inputs())) {
    if (output.empty()) {
      return {};
    }
    results.insert(results.end(), output.begin(), output.end());
  }
  return results;
}

Values Converter::apply(const LayerSpec& layer, std::vector<Argument> arguments) {
  const Prepared& prepared = prepared_.at(&layer);
  if (!prepared.build) {
    if (refusals_.empty()) {
      refuse(layer, "it cannot be called");
    }
    return {};
  }
  const std::string outer_scope = context_.builder->scope();
  context_.builder->set_scope(prepared.path);
  Values results;
  try {
    if (!prepared.takes_complex &&
        std::ranges::any_of(arguments, has_complex, &Argument::tensors)) {
      throw unsupported("it is given complex numbers");
    }
    Call call(context_, layer, std::move(arguments));
    results = build_with_masks(prepared.build, prepared.masks, call);
    call.finish();
  } catch (const Error& error) {
    refuse(layer, error.subject().empty() || error.code() != ErrorCode::InvalidInput
                      ? error.cause()
                      : error.subject() + " " + error.cause());
    results.clear();
  }
  context_.builder->set_scope(outer_scope);
  return results;
}

}  // namespace graftwork::keras
