#include "surgery/opsets/node_form.h"

#include <fmt/format.h>

#include <algorithm>

namespace graftwork::opsets {

using namespace rewrite;

NodeForm::NodeForm(const RuleMatch& match, Crossing crossing)
    : node(&match.root()),
      builder(&match.builder()),
      crossing(crossing),
      type(node->op.type),
      inputs(match.inputs()),
      attributes(node->attributes().begin(), node->attributes().end()) {}

Expr NodeForm::input(size_t slot) const { return slot < inputs.size() ? inputs[slot] : Expr(); }

void NodeForm::set_input(size_t slot, const Expr& value) {
  inputs.resize(std::max(inputs.size(), slot + 1));
  inputs[slot] = value;
}

Expr NodeForm::take_input(size_t slot) {
  const Expr value = input(slot);
  set_input(slot, {});
  return value;
}

const Attribute* NodeForm::attribute(std::string_view name) const {
  const auto found = std::ranges::find(attributes, name, &Attribute::name);
  return found != attributes.end() ? &*found : nullptr;
}

void NodeForm::set(const std::string& name, AttributeValue value) {
  remove(name);
  attributes.push_back({name, std::move(value)});
}

void NodeForm::remove(std::string_view name) {
  std::erase_if(attributes, [&](const Attribute& each) { return each.name == name; });
}

void NodeForm::move_to_input(std::string_view name, size_t slot) {
  if (const Attribute* const list = attribute(name)) {
    set_input(slot, builder->constant(Tensor::from_integers(list->all<int64_t>())));
    remove(name);
  }
}

void NodeForm::move_to_attribute(size_t slot, const std::string& name) {
  const Expr list = take_input(slot);
  if (list.is_given() && !list.constant()) {
    throw unsupported(fmt::format("computes its {}, which must be constant there", name));
  }
  if (list.is_given() && !list.integers().empty()) {
    set(name, list.integers());
  }
}

void NodeForm::require_and_remove(std::string_view name, int64_t value) {
  if (const int64_t own = take(name, value); own != value) {
    throw unsupported(fmt::format("has {}={}", name, own));
  }
}

void NodeForm::keep_first_output(std::string_view others) {
  if (!std::ranges::all_of(node->outputs().subspan(1), is_unused)) {
    throw unsupported(fmt::format("gives {}", others));
  }
  has_one_output = node->outputs().size() > 1;
}

Exprs NodeForm::build() {
  if (!results.empty()) {
    return results;
  }
  while (!inputs.empty() && !inputs.back().is_given()) {
    inputs.pop_back();
  }
  Attributes changes = attributes;
  for (const Attribute& old : node->attributes()) {
    if (attribute(old.name) == nullptr) {
      changes.push_back({.name = old.name});
    }
  }
  Exprs built = type == node->op.type && !has_one_output
                    ? builder->add_copy(*node, inputs, changes)
                    : builder->add({.type = type}, inputs, attributes);
  if (finish) {
    built.front() = finish(built.front());
  }
  return built;
}

}  // namespace graftwork::opsets
