#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "graftwork/sparse/dense_view.h"
#include "graftwork/tensor/random.h"
#include "internal/formats/onnx/weightless.h"
#include "internal/graph/lookup.h"
#include "internal/tensor/cast.h"
#include "internal/tensor/view.h"
#include "network/state.h"

namespace graftwork {
namespace {

using network::State;

Error bad_parameter(const std::string& key, const std::string& cause) {
  return {ErrorCode::InvalidInput, cause, {}, describe("parameter", key)};
}

/// `values` in the type of `declared`. Integers are not cast, as they may stand for floats.
Tensor fitted(const std::string& key, const Tensor& declared, const Tensor& values) {
  const bool are_floats = kind_of(declared.dtype()) == DTypeKind::Float &&
                          kind_of(values.dtype()) == DTypeKind::Float &&
                          bits_of(values.dtype()) >= 16;
  if (values.shape() != declared.shape() || values.is_absent() ||
      (values.dtype() != declared.dtype() && !are_floats)) {
    throw bad_parameter(
        key, fmt::format("is {}, but its values are {}",
                         format_type(ValueType::tensor(declared.dtype(), declared.shape())),
                         format_type(ValueType::tensor(values.dtype(), values.shape()))));
  }
  return cast_tensor(values, declared.dtype());
}

Tensor look_up(const std::string& key, const Tensor& declared, const TensorMap& tensors) {
  if (const auto found = tensors.find(key); found != tensors.end()) {
    return fitted(key, declared, found->second);
  }
  std::vector<std::string> names;
  for (const auto& [name, tensor] : tensors) {
    names.push_back(name);
  }
  throw bad_parameter(key, "is not in the checkpoint" + suggest_names(key, names));
}

void set_values(Value& value, Tensor tensor) {
  value.initializer()->tensor = std::move(tensor);
  set_weightless_mark(*value.initializer(), WeightlessMark::None);
}

Tensor xavier_values(const std::string& key, const Tensor& declared,
                     const ParameterOptions& options, uint64_t seed) {
  const Shape& shape = declared.shape();
  if (options.usual_value) {
    return broadcast_tensor(
        Tensor::from_numbers(declared.dtype(), {}, std::vector{*options.usual_value}), shape);
  }
  // For [out, in, kernel...], the fans are in * kernel and out * kernel.
  const auto count = static_cast<double>(std::max<uint64_t>(declared.element_count(), 1));
  const double fans = shape.size() < 2 ? 2 * count
                                       : count / static_cast<double>(shape[0]) +
                                             count / static_cast<double>(shape[1]);
  return random_tensor(declared.dtype(), shape, {.radius = std::sqrt(6 / fans)}, seed, key);
}

std::string key_for(const State& state, const std::string& name) {
  std::string prefix = state.frames.back().module;
  std::ranges::replace(prefix, '/', '.');
  return prefix.empty() ? name : prefix + "." + name;
}

Value& declare(State& state, const std::string& key, Tensor tensor,
               const ParameterOptions& options) {
  if (const auto earlier = state.parameters.find(key);
      earlier != state.parameters.end() && !earlier->second.value->is_erased()) {
    const Tensor& first = earlier->second.value->initializer()->tensor;
    if (!tensor.is_absent() || first.dtype() != tensor.dtype() || first.shape() != tensor.shape()) {
      throw bad_parameter(key, "exists already, with other values, another type or another shape");
    }
    return *earlier->second.value;
  }
  if (key.empty() || state.free_name(key) != key) {
    throw bad_parameter(key, "needs a name that no other tensor has");
  }
  if (tensor.is_absent() && state.checkpoint && !options.is_unfilled) {
    tensor = look_up(key, tensor, *state.checkpoint);
  }
  Value& value = state.model.graph->add_initializer(key, {.tensor = tensor});
  if (is_integer(tensor.dtype())) {
    state.types->assume(value, tensor);  // It may be a shape.
  } else {
    state.types->assume(value, ValueType::tensor(tensor.dtype(), tensor.shape()));
  }
  state.parameters[key] = {&value, options};
  return value;
}

}  // namespace

Variable Network::parameter(const std::string& name, const Shape& shape,
                            const ParameterOptions& options, Location where) {
  const std::string key = options.key.empty() ? key_for(state(), name) : options.key;
  const DType dtype = options.dtype == DType::Undefined ? default_dtype() : options.dtype;
  try {
    return state().handle(&declare(state(), key, {dtype, shape, nullptr}, options));
  } catch (const Error& error) {
    throw error.located(network::format_location(where), describe("parameter", key));
  }
}

Variable Network::parameter(const std::string& name, const Tensor& values, Location where) {
  try {
    return state().handle(&declare(state(), key_for(state(), name), values, {}));
  } catch (const Error& error) {
    throw error.located(network::format_location(where));
  }
}

void Network::bind(TensorMap tensors) {
  std::vector<std::pair<Value*, Tensor>> found;
  for (const std::string& key : unfilled_parameters()) {
    const auto& [value, options] = state().parameters.at(key);
    if (!options.is_unfilled) {
      found.emplace_back(value, look_up(key, value->initializer()->tensor, tensors));
    }
  }
  for (auto& [value, tensor] : found) {
    set_values(*value, std::move(tensor));
  }
  state().checkpoint = std::move(tensors);
}

void Network::bind_checkpoint(const std::filesystem::path& path) {
  const Checkpoint checkpoint = open_dense(path).checkpoint;
  try {
    bind(checkpoint.tensors);
  } catch (const Error& error) {
    throw error.located(path);
  }
  if (checkpoint.config) {
    state().checkpoint_config = checkpoint.config->text();
  }
  for (const Checkpoint::Shard& shard : checkpoint.shards) {
    state().model.origin.other_inputs.push_back(shard.file);
  }
}

void Network::fill(const std::string& key, const Tensor& values) {
  Value& value = require_value(state().model, key);
  if (value.initializer() == nullptr) {
    throw bad_parameter(key, "is computed or is an input, so it cannot be filled");
  }
  const Tensor tensor = fitted(key, value.initializer()->tensor, values);
  if (!state().parameters.contains(key) && state().builder.is_constant(value)) {
    throw bad_parameter(key, "is a constant, which other layers may share; make it a parameter");
  }
  const Constant before = *value.initializer();
  if (network::values_may_decide_shapes(value, *state().types)) {
    state().change_shapes([&] { set_values(value, tensor); },
                          [&] { *value.initializer() = before; }, {});
    return;
  }
  set_values(value, tensor);
  if (state().types->fact(&value).constant) {
    state().types->assume(value, tensor);
  }
}

void Network::fill_xavier(uint64_t seed) {
  for (const std::string& key : unfilled_parameters()) {
    const auto& [value, options] = state().parameters.at(key);
    set_values(*value, xavier_values(key, value->initializer()->tensor, options, seed));
  }
}

std::vector<std::string> Network::unfilled_parameters() const {
  std::vector<std::string> keys;
  for (const auto& [key, parameter] : state().parameters) {
    if (!parameter.value->is_erased() && parameter.value->initializer()->tensor.is_absent()) {
      keys.push_back(key);
    }
  }
  return keys;
}

}  // namespace graftwork
