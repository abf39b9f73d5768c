#include <utility>

#include "graftwork/tensor/measure.h"
#include "internal/formats/onnx/source_notes.h"
#include "internal/tensor/rows.h"
#include "language/blocks.h"

namespace graftwork::language {
namespace {

constexpr int64_t kFusedOpset = 23;  // It has RMSNormalization.
constexpr int64_t kStandardOpset = 22;

// ONNX Runtime would not fold a much larger Cast, and then run it for each token.
constexpr uint64_t kMostWidenedBytes = uint64_t{512} << 20;

}  // namespace

Modules::Modules(const DecoderSpec& spec, DecoderWeights& weights, const GraphOptions& options)
    : spec(&spec),
      weights(&weights),
      options(&options),
      network({spec.family, is_fused() ? kFusedOpset : kStandardOpset, options.dtype}) {
  for (const std::string& plugin : options.plugins) {
    network.enable_plugin(plugin);
  }
  for (const ProfileSpec& profile : options.profiles) {
    network.add_profile(profile);
  }
}

Modules::Scope::Scope(Modules& modules, const std::string& name)
    : modules_(&modules),
      outer_(std::exchange(modules.path_, key_of({modules.path_, name}))),
      inner_(name.empty() ? modules.network.with_dtype(modules.options->dtype)
                          : modules.network.module(name)) {}

std::string Modules::key(std::initializer_list<std::string_view> parts) const {
  return key_of({path_, key_of(parts)});
}

Variable Modules::stored_matrix(const std::string& key, const Shape& shape) {
  const auto found = weights->tensors.find(key);
  const bool is_folded = options->will_be_quantized || options->form == Form::Uncached ||
                         count_elements(shape) * sizeof(float) <= kMostWidenedBytes;
  const bool keeps_type = options->keeps_stored_types && is_folded &&
                          found != weights->tensors.end() && float_format(found->second.dtype());
  return network.parameter(
      "weight", shape, {.dtype = keeps_type ? found->second.dtype() : options->dtype, .key = key});
}

Variable Modules::project(const Variable& x, const Variable& matrix, bool has_inputs_first) const {
  const Variable wide = layers::cast(matrix, options->dtype);
  return layers::matmul(x, has_inputs_first ? wide : layers::transpose(wide, {1, 0}));
}

Variable Modules::linear(const Variable& x, const std::string& name, int64_t outputs,
                         bool has_bias) {
  const Scope scope(*this, name);
  const bool is_turned = spec->stores_inputs_first;
  const Shape shape = is_turned ? Shape{x.size(-1), outputs} : Shape{outputs, x.size(-1)};
  const Variable product = project(x, stored_matrix(key({"weight"}), shape), is_turned);
  return has_bias ? product + network.parameter("bias", {outputs}) : product;
}

Variable Modules::norm(const Variable& x, const std::string& name) {
  if (name.empty()) {
    return x;
  }
  if (spec->has_layer_norms) {
    return layers::layer_norm(x, name, spec->epsilon);
  }
  if (!is_fused()) {
    return layers::rms_norm(x, name, spec->epsilon);
  }
  const Scope scope(*this, name);
  return network.op("RMSNormalization", {x, network.parameter("weight", {x.size(-1)})},
                    {{"epsilon", spec->epsilon}});
}

Variable Modules::activate(const Variable& x) {
  const Activation kind = spec->activation;
  if (kind == Activation::Silu || kind == Activation::Relu) {
    return kind == Activation::Silu ? layers::silu(x) : layers::relu(x);
  }
  if (is_fused()) {
    return network.op("Gelu", {x},
                      {{"approximate", std::string(kind == Activation::Gelu ? "none" : "tanh")}});
  }
  return kind == Activation::Gelu ? layers::gelu(x) : layers::gelu_tanh(x);
}

Variable Modules::runtime_op(const std::string& type, const Network::Variables& inputs,
                             const Network::Attributes& attributes, const Variable& like) {
  return network.add_foreign_layer({type, kRuntimeDomain}, inputs, attributes, {like.type()})
      .front();
}

Model Modules::finish() {
  network.bind(weights->tensors);
  Model model = network.to_model();
  // AutoGPTQ gives every layer a bias.
  const auto is_idle_bias = [](const std::string& key, const Tensor& tensor) {
    const Statistics values =
        key.ends_with(".bias") ? summarize_tensor(tensor) : Statistics{.nans = 1};
    return values.nans == 0 && values.min == 0 && values.max == 0;
  };
  for (const auto& [key, tensor] : weights->tensors) {
    if (model.graph->find_value(key) == nullptr && (options->has_head || key != kHeadKey) &&
        !is_idle_bias(key, tensor)) {
      throw Error(ErrorCode::Unsupported,
                  fmt::format("has no place in a {} decoder of that config", spec->family), {},
                  describe("tensor", key));
    }
  }
  remove_source_notes(model);
  // The record would be of the joined tensors, which no loader takes.
  std::erase_if(model.metadata,
                [](const Property& each) { return each.key == "graftwork.checkpoint"; });
  return model;
}

}  // namespace graftwork::language
