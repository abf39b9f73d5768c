// What a node must agree in with the pattern's: attributes, constants and declared types.

#include <fmt/format.h>

#include <algorithm>

#include "internal/formats/onnx/schema.h"
#include "internal/rewrite/matching/constants.h"
#include "internal/rewrite/matching/search.h"

namespace graftwork::matching {
namespace {

/// The node's own attribute, or else its default in those opsets.
std::optional<AttributeValue> effective(const Node& node, const std::string& name,
                                        std::span<const Opset> opsets) {
  if (const Attribute* const own = node.attribute(name)) {
    return own->value;
  }
  const std::optional<Schema> schema = Schema::find(node, opsets);
  return schema ? schema->attribute_default(name) : std::nullopt;
}

/// The value that a missing attribute has, where ONNX gives it in words alone.
bool is_implied(const Node& node, const std::string& name, const AttributeValue& value,
                MatchContext& context) {
  const auto* const list = std::get_if<std::vector<int64_t>>(&value);
  if (list == nullptr || !is_default_domain(node.op.domain)) {
    return false;
  }
  const auto all_are = [&](int64_t usual) {
    return std::ranges::count(*list, usual) == std::ssize(*list);
  };
  if (name == "strides" || name == "dilations") {
    return all_are(1);
  }
  if (name == "perm") {
    return std::ranges::is_sorted(*list, std::greater<>());
  }
  if (name == "kernel_shape" && (node.is("Conv") || node.is("ConvTranspose"))) {
    const Shape weight = context.types().fact(node.input(1)).type.fixed_shape().value_or(Shape());
    return weight.size() > 2 && *list == Shape(weight.begin() + 2, weight.end());
  }
  return (name == "pads" || name == "output_padding") && all_are(0);
}

/// A constant of higher rank than the other operand adds axes to the result.
bool keeps_rank(const Tensor& constant, const Value& value, const Node& user,
                MatchContext& context) {
  if (constant.element_count() != 1 || constant.shape().size() <= 1) {
    return true;
  }
  return std::ranges::any_of(user.inputs(), [&](const Value* other) {
    const auto& shape = context.types().fact(other).type.shape;
    return other != &value && shape && shape->size() >= constant.shape().size();
  });
}

bool is_softmax_like(const Node& node) {
  return node.is("Softmax") || node.is("LogSoftmax") || node.is("Hardmax");
}

/// Before opset 13, Softmax acted on all the axes from its own on.
bool changed_meaning(const Node& node, std::span<const Opset> one, std::span<const Opset> other) {
  const auto is_early = [](std::span<const Opset> opsets) {
    return find_opset_version(opsets, "").value_or(0) < 13;
  };
  return is_softmax_like(node) && is_early(one) != is_early(other);
}

std::vector<int64_t> axes_from_front(const AttributeValue& value, int64_t rank) {
  const Attribute attribute = {.value = value};
  std::vector<int64_t> axes;
  for (const int64_t axis : attribute.all<int64_t>()) {
    axes.push_back(axis < 0 ? axis + rank : axis);
  }
  std::ranges::sort(axes);
  return axes;
}

bool are_same_axes(const AttributeValue& left, const AttributeValue& right, const Node& node,
                   MatchContext& context) {
  const Value* const ranked = node.is("Unsqueeze") ? node.output(0) : node.input(0);
  const auto& shape = context.types().fact(ranked).type.shape;
  const std::vector<int64_t> axes =
      shape ? axes_from_front(left, std::ssize(*shape)) : std::vector<int64_t>();
  return shape && !axes.empty() && axes == axes_from_front(right, std::ssize(*shape));
}

bool fits_declaration(const ValueType& declared, const ValueType& type) {
  const auto fits = [](const Dimension& wanted, const Dimension& dimension) {
    return !wanted.is_fixed() || wanted.size == dimension.size;
  };
  return (declared.dtype == DType::Undefined || declared.dtype == type.dtype) &&
         (!declared.shape ||
          (type.shape && std::ranges::equal(*declared.shape, *type.shape, fits)));
}

}  // namespace

bool Attempt::capture(const std::string& name, const AttributeValue& value, const Node& node) {
  const auto earlier = std::ranges::find(captures_, name, &Attribute::name);
  if (!tensor_of(value)) {
    return fail(
        node, [&] { return fmt::format("@{} can capture only numbers, text or a tensor", name); });
  }
  if (earlier == captures_.end()) {
    captures_.push_back({.name = name, .value = value});
    return true;
  }
  return fits_attribute(earlier->value, value, 0) || fail(node, [&] {
           return fmt::format("@{} is {} here, and {} elsewhere", name, format_value(value),
                              format_value(earlier->value));
         });
}

bool Attempt::fit_constant(const Node& wanted, const Value& value, const Node& user) {
  const std::optional<Tensor> tensor = constant_behind(&value, context_->model());
  if (!tensor) {
    return fail(user,
                [&] { return fmt::format("its input '{}' is not a constant", value.name()); });
  }
  const Attribute& attribute = wanted.attributes().front();
  const AttributeValue actual = Constant{.tensor = *tensor};
  const std::optional<Tensor> literal = tensor_of(attribute.value);
  const bool is_as_written =
      literal ? literal->shape() == tensor->shape() : attribute.name == "value";
  if (!is_as_written && !keeps_rank(*tensor, value, user, *context_)) {
    return fail(user, [&] { return fmt::format("its constant '{}' adds axes", value.name()); });
  }
  if (attribute.reference.empty()) {
    const bool gives_axes = user.input(1) == &value && (user.op.type.starts_with("Reduce") ||
                                                        user.is("Squeeze") || user.is("Unsqueeze"));
    const auto axes = [](const AttributeValue& list) {
      return capture_constant("value_ints", tensor_of(list).value_or(Tensor()))
          .value_or(AttributeValue());
    };
    return fits_attribute(attribute.value, actual, context_->tolerance()) ||
           (gives_axes && are_same_axes(axes(attribute.value), axes(actual), user, *context_)) ||
           fail(user, [&] {
             return fmt::format("its constant '{}' is {}, not {}", value.name(),
                                format_value(actual), format_value(attribute.value));
           });
  }
  const std::optional<AttributeValue> captured = capture_constant(attribute.name, *tensor);
  if (!captured) {
    return fail(user, [&] {
      return fmt::format("its constant '{}' is {}, which {} cannot hold", value.name(),
                         format_value(actual), attribute.name);
    });
  }
  return capture(attribute.reference, *captured, user);
}

bool Attempt::fit_attribute(const Node& wanted, const Node& node, const std::string& name) {
  const std::optional<AttributeValue> actual = effective(node, name, context_->model().opsets);
  if (const Attribute* const own = wanted.attribute(name);
      own != nullptr && !own->reference.empty()) {
    return !actual || capture(own->reference, *actual, node);
  }
  std::optional<AttributeValue> literal = effective(wanted, name, pattern_->function().opsets);
  if (!literal) {
    // The pattern's opset is older than the attribute, whose default keeps the old meaning.
    const std::optional<Schema> schema = Schema::find(node, context_->model().opsets);
    literal = schema ? schema->attribute_default(name) : std::nullopt;
  }
  bool fits = !literal && !actual;
  if (literal && actual) {
    fits =
        fits_attribute(*literal, *actual, context_->tolerance()) ||
        ((name == "axis" || name == "axes") && are_same_axes(*literal, *actual, node, *context_));
  } else if (literal || actual) {
    const bool lacks_it_too = literal && wanted.attribute(name) == nullptr;
    fits =
        lacks_it_too ||
        is_implied(node, name, literal ? *literal : actual.value_or(AttributeValue()), *context_);
  }
  return fits || fail(node, [&] {
           return fmt::format("its {} is {}, and the pattern's {}", name,
                              actual ? format_value(*actual) : "not set",
                              literal ? format_value(*literal) : "not set");
         });
}

bool Attempt::fit_attributes(const Node& wanted, const Node& node) {
  for (const Attribute& attribute : wanted.attributes()) {
    if (!fit_attribute(wanted, node, attribute.name)) {
      return false;
    }
  }
  for (const Attribute& attribute : node.attributes()) {
    if (wanted.attribute(attribute.name) == nullptr &&
        !fit_attribute(wanted, node, attribute.name)) {
      return false;
    }
  }
  const std::span<const Opset> opsets = context_->model().opsets;
  if (changed_meaning(node, opsets, pattern_->function().opsets)) {
    const AttributeValue axis = effective(node, "axis", opsets).value_or(AttributeValue());
    if (!fits_attribute(int64_t{-1}, axis, 0) &&
        !are_same_axes(int64_t{-1}, axis, node, *context_)) {
      return fail(node,
                  [] { return "on that axis it means something else in the pattern's opset"; });
    }
  }
  // Their default axis has changed between opsets.
  return !is_softmax_like(node) || wanted.attribute("axis") != nullptr ||
         fit_attribute(wanted, node, "axis");
}

// A reference captures nothing from a node that leaves the attribute out. If it has a value all the
// same, from another node or as a default, that must be what leaving it out means.
bool Attempt::fit_missing_attributes(const Match& match) {
  for (const Placed& placed : placed_) {
    for (const Attribute& attribute : placed.wanted->attributes()) {
      const Attribute* const value =
          attribute.reference.empty() ? nullptr : match.attribute(attribute.reference);
      if (value != nullptr && !effective(*placed.node, attribute.name, context_->model().opsets) &&
          !is_implied(*placed.node, attribute.name, value->value, *context_)) {
        return fail(*placed.node, [&] {
          return fmt::format("its {} is not set, and @{} is {}", attribute.name,
                             attribute.reference, format_value(value->value));
        });
      }
    }
  }
  return true;
}

bool Attempt::fit_declared_types(const Match& match) {
  const Graph& body = *pattern_->function().body;
  const auto fits = [&](const std::string& name, const ValueType& declared) {
    const auto found = match.values.find(name);
    if (!declared.is_known() || found == match.values.end()) {
      return true;
    }
    const ValueType& type = context_->types().fact(found->second).type;
    return fits_declaration(declared, type) || fail(*placed_.front().node, [&] {
             return fmt::format("'{}' is {}, and the pattern's '{}' is {}", found->second->name(),
                                format_type(declarable(type)), name, format_type(declared));
           });
  };
  return std::ranges::all_of(body.loose_declarations,
                             [&](const auto& each) { return fits(each.name, each.type); }) &&
         std::ranges::all_of(body.values(),
                             [&](const Value* each) { return fits(each->name(), each->type); });
}

}  // namespace graftwork::matching
