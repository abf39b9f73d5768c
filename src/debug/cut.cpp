// Cutting parts from a traced model.

#include <algorithm>
#include <numeric>
#include <set>

#include "debug/trace.h"
#include "graftwork/runtime/inputs.h"
#include "internal/analysis/shapes.h"

namespace graftwork::debug {
namespace {

constexpr uint64_t kLargestSmallValue = 1024;

void make_constant(const std::string& name, const Tensor& tensor, Graph& graph) {
  Value& value = *graph.find_value(name);
  graph.unmark_input(value);
  graph.set_initializer(value, Constant{tensor});
}

}  // namespace

bool Trace::is_weight(const Value& value) const {
  if (from_inputs_.contains(&value)) {
    return false;
  }
  const Shape shape = facts_->fact(&value).type.fixed_shape().value_or(Shape());
  return std::accumulate(shape.begin(), shape.end(), 1.0, std::multiplies()) > kLargestSmallValue;
}

bool Trace::makes_weights(size_t place) const {
  return std::ranges::all_of(nodes_[place]->outputs(), [&](const Value* output) {
    return !is_unused(output) && !is_graph_output(*output) && is_weight(*output);
  });
}

bool Trace::becomes_constant(const Value& value, const CutRules& rules) const {
  const Tensor* const tensor = tensor_of(value);
  const bool is_fixed = !(rules.fixes_sizes ? from_contents_ : from_inputs_).contains(&value);
  // A NaN would hide the node that made it.
  return tensor != nullptr && is_fixed && tensor->element_count() <= kLargestSmallValue &&
         (is_running_ || count_invalid(*tensor, /*counts_infinity=*/false) == 0);
}

bool Trace::can_cut_at(const Value& value, const CutRules& rules) const {
  if (!from_inputs_.contains(&value)) {
    return becomes_constant(value, rules) || (is_running_ && tensors_.contains(&value));
  }
  if (rules.keeps_inputs) {
    return false;
  }
  if (is_running_ || has_run_[place_of(*value.producer())]) {
    return tensors_.contains(&value);
  }
  const ValueType type = free_type_of(value);
  return type.dtype != DType::Undefined && type.shape && type.other.empty();
}

Places Trace::with_descendants(const Places& places) const {
  std::set<size_t> found(places.begin(), places.end());
  for (const size_t place : found) {  // Users come later, so they are visited too.
    for (const Value* const output : nodes_[place]->outputs()) {
      for (const Use& use : output != nullptr ? output->uses() : std::span<const Use>()) {
        if (const auto user = places_.find(enclosing_node(use.node, *model_.graph));
            user != places_.end()) {
          found.insert(user->second);
        }
      }
    }
  }
  return {found.begin(), found.end()};
}

Places Trace::completed(Places wanted, const CutRules& rules) const {
  if (rules.keeps_outputs) {
    wanted = with_descendants(wanted);
  }
  if (wanted.empty()) {
    return wanted;
  }
  const size_t last = wanted.back();
  std::erase_if(wanted, [&](size_t place) { return makes_weights(place); });
  if (wanted.empty()) {
    wanted = {last};
  }
  std::set<size_t> found(wanted.begin(), wanted.end());
  while (!wanted.empty()) {
    const Node& node = *nodes_[wanted.back()];
    wanted.pop_back();
    for (const Value* const value : values_read_by(node)) {
      const Node* const producer = value->producer();
      if (producer != nullptr && !found.contains(place_of(*producer)) &&
          !can_cut_at(*value, rules)) {
        found.insert(wanted.emplace_back(place_of(*producer)));
      }
    }
  }
  return {found.begin(), found.end()};
}

bool Trace::is_output_of_part(const Value& value, const Places& places,
                              const CutRules& rules) const {
  const auto is_inside = [&](const Use& use) {
    const auto user = places_.find(enclosing_node(use.node, *model_.graph));
    return user != places_.end() && std::ranges::binary_search(places, user->second);
  };
  if (is_graph_output(value) || std::ranges::all_of(value.producer()->outputs(), is_unused)) {
    return true;
  }
  if (rules.keeps_outputs) {
    return false;
  }
  if (is_weight(value)) {
    return !value.uses().empty() && std::ranges::none_of(value.uses(), is_inside);
  }
  return !std::ranges::all_of(value.uses(), is_inside);
}

/// What holds whatever the inputs are, with the type and the rank of the run if it knows no more.
ValueType Trace::free_type_of(const Value& value) const {
  ValueType type = with_inferred(declared_type(value), facts_->fact(&value).type);
  if (const Tensor* const tensor = tensor_of(value)) {
    type.dtype = tensor->dtype();
    if (!type.shape || !type.admits(tensor->shape())) {
      type.shape = std::vector<Dimension>(tensor->shape().size());
    }
  }
  return type;
}

Part Trace::cut(const Places& places, const CutRules& rules) const {
  std::vector<const Node*> nodes;
  std::vector<TypedValue> inputs;
  std::vector<TypedValue> outputs;
  std::unordered_set<const Value*> known;
  for (const size_t place : places) {
    for (Value* const value : values_read_by(*nodes.emplace_back(nodes_[place]))) {
      const Tensor* const tensor = tensor_of(*value);
      if ((value->producer() != nullptr || from_inputs_.contains(value)) &&
          known.insert(value).second) {
        inputs.push_back({value, tensor != nullptr && rules.fixes_sizes
                                     ? ValueType::tensor(tensor->dtype(), tensor->shape())
                                     : free_type_of(*value)});
      }
    }
    for (Value* const output : nodes_[place]->outputs()) {
      known.insert(output);
      if (output != nullptr && is_output_of_part(*output, places, rules)) {
        outputs.push_back({output, free_type_of(*output)});
      }
    }
  }
  Part part = {copy_part(model_, nodes, inputs, outputs)};
  feed(part, inputs, rules);
  return part;
}

void Trace::feed(Part& part, const std::vector<TypedValue>& inputs, const CutRules& rules) const {
  for (const auto& [value, type] : inputs) {
    if (becomes_constant(*value, rules)) {
      make_constant(value->name(), tensors_.at(value), *part.model.graph);
    } else if (const Tensor* const tensor = tensor_of(*value)) {
      part.inputs.push_back({value->name(), *tensor});
    } else if (type.other.empty()) {
      part.has_made_up_inputs = true;
    }
  }
  if (part.has_made_up_inputs) {
    part.inputs = make_inputs(part.model, {.supplied = {part.inputs}}).samples.front();
  }
}

}  // namespace graftwork::debug
