#include "surgery/retype.h"

#include <algorithm>
#include <cmath>

#include "graftwork/graph/edit.h"
#include "graftwork/tensor/measure.h"
#include "internal/tensor/cast.h"
#include "surgery/materialize.h"

namespace graftwork::surgery {
namespace {

constexpr uint64_t kLargestEpsilon = 4096;  // In elements.

class Retyper {
 public:
  Retyper(Model& model, const PrecisionPlan& plan, const CastOptions& options, NameSupply& names,
          CastReport& report)
      : main_(model.graph.get()),
        plan_(&plan),
        options_(&options),
        half_(options.dtype),
        names_(&names),
        report_(&report) {}

  void retype(Value& value) {
    std::vector<Use> wanting_half;
    std::vector<Use> wanting_single;
    for (const Use& use : value.uses()) {
      if (const Want want = want_of(use); want != Want::Either) {
        (want == Want::Half ? wanting_half : wanting_single).push_back(use);
      }
    }
    Constant* const constant = value.initializer();
    const bool is_fixed = constant != nullptr && !value.is_input();
    const bool is_half =
        is_fixed ? wanting_single.empty() && !wanting_half.empty() : becomes_half(value);
    if (is_half) {
      make_half(value);
    }
    if (const std::vector<Use>& others = is_half ? wanting_single : wanting_half; !others.empty()) {
      Value& other =
          is_fixed ? half_of_constant(value) : add_cast(value, is_half ? DType::Float32 : half_);
      redirect(others, value, other);
    }
  }

  /// A Cast from float32 to float32, or between two half values, has lost its purpose.
  void drop_idle_casts() {
    for (Node* const cast : casts_made_half_) {
      if (halves_.contains(cast->input(0))) {
        bypass_node(*cast, *names_);
      }
    }
  }

 private:
  Want want_of(const Use& use) const {
    if (use.node == &main_->results()) {
      return options_->convert_interface ? Want::Half : Want::Float32;
    }
    const auto planned = plan_->nodes.find(use.node);
    return planned == plan_->nodes.end() ? Want::Float32 : planned->second.inputs.at(use.slot);
  }

  bool becomes_half(const Value& value) const {
    if (value.is_input()) {
      return options_->convert_interface && &value.graph() == main_;
    }
    return plan_->nodes.contains(value.producer());
  }

  Tensor convert(const std::string& name, const Tensor& tensor) {
    ++report_->converted_constants;
    if (tensor.is_absent()) {
      return cast_tensor(tensor, half_);
    }
    // An epsilon that became zero would let a division by zero through.
    const double smallest = decode_element(half_, 1);
    const auto vanishes = [&](double value) { return value != 0 && std::abs(value) < smallest; };
    std::vector<double> numbers =
        tensor.leading_numbers(tensor.element_count() <= kLargestEpsilon ? SIZE_MAX : 0);
    if (!numbers.empty() && std::ranges::all_of(numbers, vanishes)) {
      report_->clamped.push_back({name, numbers.size(), numbers.front()});
      for (double& number : numbers) {
        number = std::copysign(smallest, number);
      }
      return Tensor::from_numbers(half_, tensor.shape(), numbers);
    }
    const auto limit = static_cast<float>(largest_value(half_));
    const uint64_t count = count_beyond(tensor, limit, options_->execution);
    if (count == 0) {
      return cast_tensor(tensor, half_);
    }
    const Statistics values = summarize_tensor(tensor, options_->execution);
    report_->clamped.push_back({name, count, values.max >= -values.min ? values.max : values.min});
    return cast_tensor(tensor, half_, Overflow::ClampFinite);
  }

  void make_half(Value& value) {
    halves_.insert(&value);
    if (value.type.dtype == DType::Float32) {
      value.type.dtype = half_;
    }
    if (Constant* const constant = value.initializer()) {
      constant->tensor = convert(value.name(), constant->tensor);
    }
    Node* const node = value.producer();
    if (node != nullptr && node->is("Cast")) {
      node->set_attribute({.name = "to", .value = static_cast<int64_t>(half_)});
      casts_made_half_.push_back(node);
    } else if (node != nullptr && node->is("ConstantOfShape")) {
      const Constant zero = {.tensor = Tensor::from_numbers(DType::Float32, {1}, std::vector{0.0})};
      Constant fill = node->attribute_or("value", zero);
      fill.tensor = convert(value.name(), fill.tensor);
      node->set_attribute({.name = "value", .value = std::move(fill)});
    }
  }

  std::string name_for(const Value& value, DType dtype) {
    return names_->fresh(value.name() + "_" + name_of(dtype));
  }

  Value& add_cast(Value& value, DType dtype) {
    Node& cast = value.graph().append({.type = "Cast"}, {&value}, {name_for(value, dtype)});
    cast.add_attribute({.name = "to", .value = static_cast<int64_t>(dtype)});
    ++report_->added_casts;
    return *cast.output(0);
  }

  /// A large constant that both precisions use is stored once, unless a Cast would overflow it.
  Value& half_of_constant(Value& value) {
    const Tensor& tensor = value.initializer()->tensor;
    const auto limit = static_cast<float>(largest_value(half_));
    if (tensor.is_absent() || (tensor.byte_size() > kNegligibleBytes &&
                               count_beyond(tensor, limit, options_->execution) == 0)) {
      return add_cast(value, half_);
    }
    return value.graph().add_initializer(name_for(value, half_),
                                         {.tensor = convert(value.name(), tensor)});
  }

  /// An output of the model keeps its name.
  void redirect(const std::vector<Use>& uses, Value& value, Value& other) {
    bool is_output = false;
    for (const Use& use : uses) {
      use.node->set_input(use.slot, &other);
      is_output = is_output || use.node == &main_->results();
    }
    if (is_output) {
      const std::string name = value.name();
      main_->rename(value, name_for(value, halves_.contains(&value) ? half_ : DType::Float32));
      main_->rename(other, name);
    }
  }

  Graph* main_;
  const PrecisionPlan* plan_;
  const CastOptions* options_;
  DType half_;
  NameSupply* names_;
  CastReport* report_;
  std::unordered_set<const Value*> halves_;
  std::vector<Node*> casts_made_half_;
};

}  // namespace

void apply_precision(Model& model, const Inference& types, const PrecisionPlan& plan,
                     const CastOptions& options, NameSupply& names, CastReport& report) {
  Graph& main = *model.graph;
  for (size_t index = 0; options.convert_interface && index < main.outputs().size(); ++index) {
    if (types.fact(main.outputs()[index]).type.dtype == DType::Float32) {
      main.output_type(index).dtype = options.dtype;
    }
  }
  Retyper retyper(model, plan, options, names, report);
  for (Graph* const graph : graphs_within(main)) {
    graph->loose_declarations.clear();
    for (Value* const value : graph->values()) {
      if (types.fact(value).type.dtype == DType::Float32) {
        retyper.retype(*value);
      }
    }
  }
  retyper.drop_idle_casts();
}

}  // namespace graftwork::surgery
