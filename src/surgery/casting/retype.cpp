#include "surgery/casting/retype.h"

#include <algorithm>
#include <cmath>

#include "graftwork/graph/edit.h"
#include "internal/tensor/cast.h"
#include "surgery/materialize.h"

namespace graftwork::casting {
namespace {

class Retyper {
 public:
  Retyper(Model& model, const TypedModel& types, const PrecisionPlan& plan,
          ConstantRanges& constants, const Execution& execution, NameSupply& names,
          CastReport& report)
      : main_(model.graph.get()),
        types_(&types),
        plan_(&plan),
        constants_(&constants),
        execution_(&execution),
        names_(&names),
        report_(&report) {}

  void run() {
    for (Graph* const graph : graphs_within(*main_)) {
      graph->loose_declarations.clear();
      for (size_t index = 0; has_new_interface(*graph) && index < graph->outputs().size();
           ++index) {
        const Value& output = *graph->outputs()[index];
        if ((is_old(&output) || graph->output_type(index).dtype == plan_->from) &&
            !plan_->fixed_ports.contains(&output)) {
          graph->output_type(index).dtype = plan_->to;
        }
      }
    }
    for (Graph* const graph : graphs_within(*main_)) {
      for (Value* const value : graph->values()) {
        if (is_old(value)) {
          retype(*value);
        }
      }
    }
    drop_no_op_casts();
  }

 private:
  bool is_old(const Value* value) const { return types_->dtype_of(value) == plan_->from; }
  bool has_new_interface(const Graph& graph) const {
    return plan_->nodes.contains(&graph.results());
  }

  void retype(Value& value) {
    std::vector<Use> wanting_new;
    std::vector<Use> wanting_old;
    for (const Use& use : value.uses()) {
      if (const Want want = plan_->want_of(use); want != Want::Either) {
        (want == Want::New ? wanting_new : wanting_old).push_back(use);
      }
    }
    const bool is_fixed = value.initializer() != nullptr && !value.is_input();
    const bool follows_source =
        value.is_input() ? has_new_interface(value.graph()) && !plan_->fixed_ports.contains(&value)
                         : plan_->nodes.contains(value.producer());
    const bool is_new = is_fixed ? wanting_old.empty() && !wanting_new.empty() : follows_source;
    if (is_new) {
      make_new(value);
    }
    if (const std::vector<Use>& others = is_new ? wanting_old : wanting_new; !others.empty()) {
      Value& other = is_fixed ? second_constant(value) : add_cast(value, is_new);
      if (!is_new) {
        new_values_.insert(&other);
      }
      redirect(others, value, other);
    }
  }

  /// A Cast between two values of the new type has lost its purpose.
  void drop_no_op_casts() {
    const auto is_new = [&](const Value* value) {
      return new_values_.contains(value) || types_->dtype_of(value) == plan_->to;
    };
    std::vector<Node*> no_ops;
    for (const Graph* const graph : graphs_within(*main_)) {
      for (Node& node : graph->nodes()) {
        if ((node.is("Cast") || node.is("CastLike")) && plan_->nodes.contains(&node) &&
            is_new(node.input(0)) && is_new(node.output(0))) {
          no_ops.push_back(&node);
        }
      }
    }
    for (Node* const cast : no_ops) {
      report_->removed_casts += bypass_node(*cast, *names_) ? 1 : 0;
    }
  }

  bool overflows(const Tensor& tensor) const {
    return plan_->to != DType::Float32 &&
           constants_->of(tensor).magnitude() > largest_value(plan_->to);
  }

  Tensor convert(const std::string& name, const Tensor& tensor) {
    ++report_->converted_constants;
    const DType dtype = plan_->to;
    if (tensor.is_absent() || dtype == DType::Float32) {
      return cast_tensor(tensor, dtype);
    }
    const Range range = constants_->of(tensor);
    const double extreme = range.high >= -range.low ? range.high : range.low;
    if (overflows(tensor)) {
      const auto limit = static_cast<float>(largest_value(dtype));
      report_->clamped.push_back({name, count_beyond(tensor, limit, *execution_), extreme});
      return cast_tensor(tensor, dtype, Overflow::ClampFinite);
    }
    // An epsilon that became zero would let a division by zero through.
    const double smallest = decode_element(dtype, 1);
    if (range.least_magnitude() > 0 && range.magnitude() < smallest &&
        tensor.element_count() <= kLargestFormulaConstant) {
      report_->clamped.push_back({name, tensor.element_count(), extreme});
      const std::vector numbers(tensor.element_count(), std::copysign(smallest, extreme));
      return Tensor::from_numbers(dtype, tensor.shape(), numbers);
    }
    return constants_->cast(tensor, dtype);
  }

  void make_new(Value& value) {
    new_values_.insert(&value);
    // What inference cannot find is declared, or nobody else would know the new type.
    if (value.type.dtype == plan_->from || types_->fact(&value).type.dtype == DType::Undefined) {
      value.type.dtype = plan_->to;
    }
    if (Constant* const constant = value.initializer()) {
      constant->tensor = convert(value.name(), constant->tensor);
    }
    Node* const node = value.producer();
    if (node == nullptr) {
      return;
    }
    for (const char* const name : kTypeAttributes) {
      if (node->attribute_or<int64_t>(name, 0) == static_cast<int64_t>(plan_->from)) {
        node->set_attribute({.name = name, .value = static_cast<int64_t>(plan_->to)});
      }
    }
    if (node->is("ConstantOfShape")) {
      const Constant zero = {.tensor = Tensor::from_numbers(DType::Float32, {1}, std::vector{0.0})};
      Constant fill = node->attribute_or("value", zero);
      fill.tensor = convert(value.name(), fill.tensor);
      node->set_attribute({.name = "value", .value = std::move(fill)});
    }
  }

  std::string name_for(const Value& value, bool is_new) {
    return names_->fresh(value.name() + "_" + name_of(is_new ? plan_->to : plan_->from));
  }

  /// The value in the type that it does not have.
  Value& add_cast(Value& value, bool is_new) {
    Value* source = &value;
    if (!is_new && plan_->from == DType::Float16 && value.is_input() &&
        value.initializer() != nullptr) {
      // ONNX Runtime 1.24 crashes on a Cast of such an input, and would optimize an Identity away.
      source = value.graph().append({.type = "Max"}, {&value}, {name_for(value, false)}).output(0);
    }
    Node& cast = value.graph().append({.type = "Cast"}, {source}, {name_for(value, !is_new)});
    cast.add_attribute(
        {.name = "to", .value = static_cast<int64_t>(is_new ? plan_->from : plan_->to)});
    ++report_->added_casts;
    return *cast.output(0);
  }

  /// A large constant that both precisions use is stored once, unless a Cast would overflow it.
  Value& second_constant(Value& value) {
    const Tensor& tensor = value.initializer()->tensor;
    if (tensor.is_absent() ||
        (tensor.byte_size() > surgery::kNegligibleBytes && !overflows(tensor))) {
      return add_cast(value, /*is_new=*/false);
    }
    return value.graph().add_initializer(name_for(value, /*is_new=*/true),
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
      main_->rename(value, name_for(value, new_values_.contains(&value)));
      main_->rename(other, name);
    }
  }

  Graph* main_;
  const TypedModel* types_;
  const PrecisionPlan* plan_;
  ConstantRanges* constants_;
  const Execution* execution_;
  NameSupply* names_;
  CastReport* report_;
  std::unordered_set<const Value*> new_values_;
};

}  // namespace

void apply_precision(Model& model, const TypedModel& types, const PrecisionPlan& plan,
                     ConstantRanges& constants, const Execution& execution, NameSupply& names,
                     CastReport& report) {
  Retyper(model, types, plan, constants, execution, names, report).run();
}

}  // namespace graftwork::casting
