#include "convert/keras/call.h"

#include <fmt/format.h>

#include <algorithm>

namespace graftwork::keras {
namespace {

/// Keras 3 may write a list of masks that are all None.
bool is_blank(const Setting& setting) {
  const auto* const list = setting.get<Setting::List>();
  return list != nullptr ? !list->empty() && std::ranges::all_of(*list, is_blank)
                         : setting.is_null();
}

}  // namespace

Tensor weight_of(const LayerSpec& layer, size_t index, const Shape& shape) {
  if (index >= layer.weights.size() || layer.weights[index].is_absent()) {
    throw unsupported("the file lacks its weights");
  }
  const Tensor& weight = layer.weights[index];
  const auto fits = [](int64_t size, int64_t wanted) { return wanted == -1 || size == wanted; };
  if (!std::ranges::equal(weight.shape(), shape, fits) || weight.element_count() == 0) {
    throw unsupported(fmt::format("its weight {} is {} in the file, but should be {}", index,
                                  format_shape(weight.shape()), format_shape(shape)));
  }
  return weight;
}

Call::Call(CallContext& context, const LayerSpec& layer, std::vector<Argument> arguments)
    : context_(&context), layer_(&layer), arguments_(std::move(arguments)) {
  // The first argument may be given by keyword too.
  const auto first = std::ranges::find_if(arguments_, [](const Argument& argument) {
    const std::string& name = argument.keyword;
    return name.empty() || name == "inputs" || name == "query" || name == "sequences";
  });
  if (first != arguments_.end()) {
    first->keyword.clear();
    std::rotate(arguments_.begin(), first, first + 1);
  } else if (!layer.is_operation) {
    throw unsupported("it is called without an input");
  }

  argument(kByKeyword, {"name"});
  if (flag(kByKeyword, "training")) {
    throw unsupported("it is called with training=True");
  }
  if (layer.is_operation) {
    return;
  }
  for (Masked& input : arguments_.front().tensors) {
    const DType dtype = input.data().dtype();
    if (kind_of(dtype) == DTypeKind::Float && dtype != DType::Float32) {
      before_cast_ = input.data();
      input = {to_float(input.data()), input.mask()};
    }
  }
  take_explicit_mask();
}

void Call::take_explicit_mask() {
  const Argument& given = argument(kByKeyword, {"mask"});
  if (is_blank(given.literal)) {
    return;
  }
  const auto* const list = given.literal.get<Setting::List>();
  const Setting::List masks = list != nullptr ? *list : Setting::List{given.literal};
  Values& inputs = arguments_.front().tensors;
  size_t next = 0;
  for (size_t index = 0; index < inputs.size(); ++index) {
    Expr mask;
    if (index < masks.size() && !masks[index].is_null()) {
      if (masks[index].get<TensorName>() == nullptr) {
        throw bad_setting("mask", given.literal);
      }
      mask = cast(given.tensors.at(next++).data(), DType::Bool);
    }
    inputs[index] = {inputs[index].data(), mask};
  }
}

const Argument& Call::argument(size_t position, std::initializer_list<std::string_view> names) {
  static const Argument kMissing;
  for (size_t index = 0; index < arguments_.size(); ++index) {
    Argument& argument = arguments_[index];
    if (argument.keyword.empty() ? index == position
                                 : std::ranges::count(names, argument.keyword) != 0) {
      argument.is_read = true;
      return argument;
    }
  }
  return kMissing;
}

bool Call::flag(size_t position, std::string_view name, bool fallback) {
  return to_flag(name, argument(position, {name}).literal, fallback);
}

const Masked& Call::input() {
  if (inputs().size() != 1) {
    throw unsupported(fmt::format("it is given {} tensors, but takes one", inputs().size()));
  }
  return inputs().front();
}

Expr Call::uncast_input() {
  const Expr x = input().data();
  return before_cast_.is_given() ? before_cast_ : x;
}

Expr Call::float_input() { return to_float(input().data()); }

Expr Call::float_input(size_t rank) {
  require_rank(input().data(), rank);
  return float_input();
}

Expr Call::parameter(const std::string& name, const Tensor& values) {
  Expr& parameter = context_->parameters[{layer_, name}];
  if (!parameter.is_given()) {
    std::string prefix = builder().scope();
    std::ranges::replace(prefix, '/', '.');
    parameter = builder().constant(values, prefix + "." + name);
  }
  return parameter;
}

void Call::finish() const {
  for (const Argument& argument : arguments_) {
    if (!argument.is_read && !is_blank(argument.literal)) {
      throw bad_setting(argument.keyword.empty() ? "an argument" : argument.keyword,
                        argument.literal);
    }
  }
}

}  // namespace graftwork::keras
