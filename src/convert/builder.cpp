#include "convert/builder.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>

#include "convert/kernels.h"
#include "convert/lists.h"
#include "convert/workarounds.h"
#include "internal/analysis/shapes.h"

namespace graftwork::convert {
namespace {

constexpr int64_t kFirstOpsetThatCopiesLists = 14;

Model empty_model(int64_t opset) {
  Model model = {.format_version = format_version_for(opset),
                 .opsets = {{.version = opset}},
                 .producer_name = "graftwork"};
  model.graph->name = "converted";
  return model;
}

/// These pick or move elements and do no arithmetic, so any type that holds the values will do.
bool only_picks(const std::string& type) {
  constexpr std::array kPickers = {"ArgMax", "ArgMin", "Clip",      "Max",          "MaxPool",
                                   "Min",    "Pad",    "ReduceMax", "ReduceMin",    "Relu",
                                   "TopK",   "Trilu",  "Unique",    "DepthToSpace", "SpaceToDepth"};
  return std::ranges::find(kPickers, type) != kPickers.end();
}

/// The types in which an operator gives exactly what it would in `dtype`, the narrowest first.
/// Integers wrap when they are narrowed again, and TensorFlow too computes half floats as float32.
std::vector<DType> stand_ins(DType dtype, const std::string& type) {
  if (dtype == DType::Float16 || dtype == DType::BFloat16) {
    return {DType::Float32};
  }
  std::vector<DType> types;
  if (is_integer(dtype) || dtype == DType::Bool) {
    for (const DType wider :
         {DType::UInt8, DType::Int32, DType::Int64, DType::Float32, DType::Float64}) {
      const bool is_float = kind_of(wider) == DTypeKind::Float;
      const bool holds = is_float ? bits_of(dtype) <= bits_of(wider) / 2 && only_picks(type)
                                  : dtype == DType::Bool || bits_of(dtype) < bits_of(wider);
      if (holds) {
        types.push_back(wider);
      }
    }
  }
  return types;
}

void require_loadable(DType dtype) {
  const DTypeKind kind = kind_of(dtype);
  if (kind == DTypeKind::Unknown || kind == DTypeKind::Complex ||
      (kind == DTypeKind::Float && bits_of(dtype) < 16)) {
    throw unsupported(
        fmt::format("has a tensor of {}, which ONNX Runtime cannot compute with", name_of(dtype)));
  }
}

}  // namespace

Builder::Builder(int64_t opset, const RuntimeOptions& runtime)
    : opset_(opset),
      model_(empty_model(opset)),
      names_(model_),
      types_(evaluate_model(model_, runtime)),
      graph_(model_.graph.get()) {}

Expr Builder::constant(const Tensor& tensor) {
  require_loadable(tensor.dtype());
  Value& value =
      model_.graph->add_initializer(names_.fresh(origin_ + "/constant"), {.tensor = tensor});
  types_->assume(value, tensor);
  return {*this, &value};
}

bool Builder::takes(const Schema& schema, const std::string& type, size_t slot, DType dtype) const {
  return schema.allows(Schema::Side::Input, slot, dtype) &&
         has_kernel(type, opset_, schema.type_variable(Schema::Side::Input, slot), dtype);
}

DType Builder::type_to_run_in(const Schema& schema, const std::string& type, size_t slot,
                              DType dtype) const {
  if (takes(schema, type, slot, dtype)) {
    return dtype;
  }
  const std::vector<DType> wider = type == "Cast" ? std::vector<DType>() : stand_ins(dtype, type);
  const auto found =
      std::ranges::find_if(wider, [&](DType each) { return takes(schema, type, slot, each); });
  return found == wider.end() ? DType::Undefined : *found;
}

bool Builder::can_run(const std::string& type, DType dtype) const {
  const std::optional<Schema> schema = Schema::find({.type = type}, model_.opsets);
  return schema && type_to_run_in(*schema, type, 0, dtype) != DType::Undefined;
}

Exprs Builder::add(const std::string& type, Exprs inputs, const Attributes& attributes,
                   size_t output_count) {
  const std::optional<Schema> schema = Schema::find({.type = type}, model_.opsets);
  if (!schema) {
    throw unsupported(
        fmt::format("needs ONNX's {}, and so a later opset; the option `opset` chooses one", type));
  }
  std::map<std::string_view, DType> narrow_types;
  const bool has_bodies = type == "If" || type == "Loop";
  for (size_t slot = 0; slot < inputs.size() && !has_bodies; ++slot) {
    const DType dtype = inputs[slot].is_given() ? inputs[slot].dtype() : DType::Undefined;
    if (dtype == DType::Undefined) {
      continue;
    }
    const DType wide = type_to_run_in(*schema, type, slot, dtype);
    if (wide == DType::Undefined) {
      throw unsupported(
          fmt::format("needs {} on {}, which ONNX Runtime lacks", type, name_of(dtype)));
    }
    if (wide != dtype) {
      narrow_types.emplace(schema->type_variable(Schema::Side::Input, slot), dtype);
      inputs[slot] = cast(inputs[slot], wide);
    }
  }
  const std::optional<Expr> substitute = work_around(type, inputs, attributes);
  Exprs outputs =
      substitute ? Exprs{*substitute} : add_as_it_is(type, inputs, attributes, output_count);
  for (size_t slot = 0; slot < outputs.size(); ++slot) {
    const auto narrow = narrow_types.find(schema->type_variable(Schema::Side::Output, slot));
    if (narrow != narrow_types.end()) {
      outputs[slot] = cast(outputs[slot], narrow->second);
    } else if (!narrow_types.empty() && !outputs[slot].type().other.empty()) {
      throw unsupported(
          fmt::format("needs a sequence of {}", name_of(narrow_types.begin()->second)));
    }
  }
  return outputs;
}

Exprs Builder::add_as_it_is(const std::string& type, const Exprs& inputs,
                            const Attributes& attributes, size_t output_count) {
  const std::string name = names_.fresh(origin_ + "/" + type);
  Node& node = graph_->add_node({.type = type}, name);
  for (const Expr& input : inputs) {
    node.set_input(node.inputs().size(), input.value());
  }
  for (const Attribute& attribute : attributes) {
    node.add_attribute(attribute);
  }
  Exprs outputs;
  for (size_t slot = 0; slot < output_count; ++slot) {
    Value& value = graph_->add_value(slot == 0 ? name : names_.fresh(name));
    node.set_output(slot, &value);
    outputs.emplace_back(*this, &value);
  }
  if (const std::string fault = types_->infer_new(node); !fault.empty()) {
    throw unsupported(fmt::format("would need an invalid {} in opset {}: {}", type, opset_, fault));
  }
  return outputs;
}

void Builder::sharpen(const Expr& x, const Shape& shape) {
  const Fact& known = fact(x.value());
  if (known.constant || known.elements ||
      (known.type.shape && known.type.shape->size() != shape.size())) {
    return;
  }
  ValueType type = known.type;
  bool is_sharper = !type.shape;
  std::vector<Dimension>& dimensions = type.shape ? *type.shape : type.shape.emplace(shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] >= 0 && !dimensions[axis].is_fixed()) {
      dimensions[axis] = {.size = shape[axis]};
      is_sharper = true;
    }
  }
  if (is_sharper) {
    types_->assume(*x.value(), type);
  }
}

Graph* Builder::body(const std::vector<ValueType>& input_types, const BodyMaker& make) {
  Graph* const outer = graph_;
  const std::string origin = origin_;
  Graph& graph = *(graph_ = &outer->add_subgraph());
  try {
    graph.name = names_.fresh(origin + "/body");
    Exprs inputs;
    for (const ValueType& type : input_types) {
      Value& value = graph.add_input(names_.fresh(graph.name + "/input"), declarable(type));
      types_->assume(value, value.type);
      named_.insert(&value);
      inputs.emplace_back(*this, &value);
    }
    for (const Expr& result : make(inputs)) {
      // A body's outputs must be its own, and distinct.
      origin_ = origin;
      const bool is_list = result.list != nullptr;
      const ValueType type =
          is_list ? sequence_type(result.list->dtype) : declarable(result.type());
      if (is_list && opset_ < kFirstOpsetThatCopiesLists) {
        throw unsupported(
            "carries a list through a loop or a branch, which needs opset 14; the option `opset` "
            "chooses it");
      }
      graph.add_output(*op("Identity", {result}).value(), type);
    }
  } catch (const Error&) {
    graph_ = outer;
    graph.erase_contents();
    throw;
  }
  graph_ = outer;
  origin_ = origin;
  return &graph;
}

ValueType Builder::sequence_type(DType dtype) {
  const Expr empty =
      add_as_it_is("SequenceEmpty", {}, {{"dtype", static_cast<int64_t>(dtype)}}, 1).front();
  ValueType type = empty.type();
  graph_->erase(*empty.value()->producer());
  return type;
}

void Builder::warn(const std::string& warning) {
  if (std::ranges::find(warnings_, warning) == warnings_.end()) {
    warnings_.push_back(warning);
  }
}

void Builder::give_name(const Expr& x, const std::string& name) {
  if (x.is_given() && named_.insert(x.value()).second) {
    x.value()->graph().rename(*x.value(), names_.fresh(name));
  }
}

Expr Builder::input(const std::string& reserved_name, const ValueType& type) {
  require_loadable(type.dtype);
  Value& value = model_.graph->add_input(reserved_name, type);
  types_->assume(value, type);
  named_.insert(&value);
  return {*this, &value};
}

void Builder::output(const Expr& x, const std::string& reserved_name) {
  Node& node = graph_->append({.type = "Identity"}, {x.value()}, {reserved_name});
  graph_->add_output(*node.output(0), declarable(x.type()));
}

Model Builder::finish() && {
  types_.reset();
  return std::move(model_);
}

}  // namespace graftwork::convert
