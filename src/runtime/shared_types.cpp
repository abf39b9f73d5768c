#include "runtime/shared_types.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "internal/base/limits.h"
#include "internal/formats/onnx/schema.h"
#include "internal/runtime/repeats.h"

namespace graftwork {
namespace {

ValueType without_symbols(ValueType type) {
  for (size_t axis = 0; type.shape && axis < type.shape->size(); ++axis) {
    (*type.shape)[axis].symbol.clear();
  }
  return type;
}

std::string operation_of(const Node& node) {
  std::string text = format_operator(node.op) + node.op.overload;
  for (const Attribute& attribute : node.attributes()) {
    text += fmt::format("{}{}{}{}", attribute.name, attribute.all<float>(),
                        attribute.all<int64_t>(), attribute.all<std::string>());
    text += attribute.all<Graph*>().empty() ? "" : fmt::format("{}", fmt::ptr(&node));
  }
  return text;
}

/// Whether `operation_of` spells it out.
bool is_plain(const Attribute& attribute) {
  return !attribute.all<float>().empty() || !attribute.all<int64_t>().empty() ||
         !attribute.all<std::string>().empty();
}

/// As a list of sizes, axes or scales may.
bool may_decide_a_shape(const SharedTypes::Typed& typed) {
  const std::optional<Shape> shape = typed.is_constant ? typed.type.fixed_shape() : std::nullopt;
  return shape && (count_elements(*shape) <= limits::kRank ||
                   (is_integer(typed.type.dtype) && shape->size() == 1));
}

void append_address(std::string& key, const void* address) {
  key.append(reinterpret_cast<const char*>(&address), sizeof address);
}

}  // namespace

std::string form_of(const Node& node, const Inference& types) {
  std::string text = operation_of(node);
  for (const auto values : {node.inputs(), node.outputs()}) {
    for (const Value* const value : values) {
      const Fact& fact = types.fact(value);
      text += (fact.constant ? "=" : ",") + format_type(without_symbols(fact.type));
    }
  }
  return text;
}

size_t SharedTypes::add(const Node& node) {
  const auto [entry, is_new] = by_key_.try_emplace(key_of(node));
  Inferred& inferred = entry->second;
  if (is_new) {
    inferred = infer(node);
  }
  for (size_t slot = 0; slot < node.outputs().size(); ++slot) {
    by_value_.emplace(node.output(slot), inferred.outputs[slot]);
  }
  return inferred.form;
}

const SharedTypes::Typed& SharedTypes::of(const Value& value) {
  const Typed*& typed = by_value_[&value];
  if (typed != nullptr) {
    return *typed;
  }
  if (const std::optional<Tensor> tensor = fixed_tensor(value, *model_)) {
    inference_.assume(value, *tensor);
  } else if (const SparseConstant* const sparse = value.sparse_initializer()) {
    inference_.assume(value, ValueType::tensor(sparse->values.tensor.dtype(), sparse->shape));
  } else {
    inference_.assume(value, value.type);
  }
  typed = &intern(inference_.fact(&value));
  return *typed;
}

const SharedTypes::Typed& SharedTypes::intern(const Fact& fact) {
  Typed typed = {without_symbols(fact.type), fact.constant.has_value()};
  const Typed*& known =
      by_text_[(typed.is_constant ? "=" : ",") + format_type(typed.type) + typed.type.unmodelled];
  if (known == nullptr) {
    known = &distinct_.emplace_back(std::move(typed));
  }
  return *known;
}

/// All that the node's inference depends on.
std::string SharedTypes::key_of(const Node& node) {
  std::string key = operation_of(node);
  append_address(key, std::ranges::all_of(node.attributes(), is_plain) ? nullptr : &node);
  for (const Value* const input : node.inputs()) {
    const Typed* const typed = input != nullptr ? &of(*input) : nullptr;
    append_address(key, typed);
    append_address(key, typed != nullptr && may_decide_a_shape(*typed) ? input : nullptr);
  }
  for (const Value* const output : node.outputs()) {
    key += output != nullptr ? "," : "-";
    if (output != nullptr && declared_type(*output).is_known()) {
      key += format_type(without_symbols(declared_type(*output)));
    }
  }
  return key;
}

SharedTypes::Inferred SharedTypes::infer(const Node& node) {
  for (const Value* const value : values_read_by(node)) {
    const std::optional<Tensor> tensor = fixed_tensor(*value, *model_);
    tensor ? inference_.assume(*value, *tensor) : inference_.assume(*value, of(*value).type);
  }
  inference_.infer_new(node);
  Inferred inferred = {std::hash<std::string>()(form_of(node, inference_))};
  for (const Value* const output : node.outputs()) {
    inferred.outputs.push_back(&intern(inference_.fact(output)));
  }
  return inferred;
}

}  // namespace graftwork
