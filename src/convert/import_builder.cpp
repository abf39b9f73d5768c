#include "convert/import_builder.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>

#include "convert/workarounds.h"
#include "internal/analysis/shapes.h"
#include "internal/target/kernels.h"

namespace graftwork::convert {
namespace {

/// These pick or move elements and do no arithmetic, so any type that holds the values will do.
bool only_picks(const std::string& type) {
  constexpr std::array kPickers = {"ArgMax", "ArgMin", "Clip",      "Max",          "MaxPool",
                                   "Min",    "Pad",    "ReduceMax", "ReduceMin",    "Relu",
                                   "TopK",   "Trilu",  "Unique",    "DepthToSpace", "SpaceToDepth"};
  return std::ranges::find(kPickers, type) != kPickers.end();
}

/// The types in which an operator gives exactly what it would in `dtype`, the narrowest first.
/// Integers wrap when they are narrowed again, and TensorFlow too computes half floats as float32.
std::vector<DType> wider_types(DType dtype, const std::string& type) {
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

Model empty_model(const std::string& name, int64_t opset) {
  Model model = {.format_version = format_version_for(opset),
                 .opsets = {{.version = opset}, {.domain = kMachineLearningDomain, .version = 2}},
                 .producer_name = "graftwork"};
  model.graph->name = name;
  return model;
}

ImportBuilder::ImportBuilder(Model& model, const std::optional<RuntimeOptions>& runtime)
    : Builder(model, [this](const std::string& name) { return reserve(name); }),
      main_graph_(model.graph.get()),
      names_(model),
      inference_(runtime ? evaluate_model(model, *runtime) : infer_shapes(model)) {
  set_facts(*inference_);
}

Expr ImportBuilder::constant(const Tensor& tensor, const std::string& name) {
  require_loadable(tensor.dtype());
  return Builder::constant(tensor, name);
}

bool ImportBuilder::takes(const Schema& schema, const std::string& type, size_t slot,
                          DType dtype) const {
  return schema.allows(Schema::Side::Input, slot, dtype) &&
         has_kernel(type, opset(), schema.type_variable(Schema::Side::Input, slot), dtype);
}

DType ImportBuilder::type_to_run_in(const Schema& schema, const std::string& type, size_t slot,
                                    DType dtype) const {
  if (takes(schema, type, slot, dtype)) {
    return dtype;
  }
  const std::vector<DType> wider = type == "Cast" ? std::vector<DType>() : wider_types(dtype, type);
  const auto found =
      std::ranges::find_if(wider, [&](DType each) { return takes(schema, type, slot, each); });
  return found == wider.end() ? DType::Undefined : *found;
}

bool ImportBuilder::can_run(const std::string& type, DType dtype) const {
  const std::optional<Schema> schema = Schema::find({.type = type}, opsets());
  return schema && type_to_run_in(*schema, type, 0, dtype) != DType::Undefined;
}

Exprs ImportBuilder::add(const Operator& op, const Exprs& inputs, const Attributes& attributes,
                         size_t output_count) {
  const std::string& type = op.type;
  const std::optional<Schema> schema = Schema::find(op, opsets());
  if (!schema) {
    throw unsupported(fmt::format("needs ONNX's {}, and so {}", type, kNeedsLaterOpset));
  }
  if (op.domain == kMachineLearningDomain) {
    return Builder::add(op, inputs, attributes, output_count);
  }
  std::map<std::string_view, DType> narrow_types;
  Exprs widened = inputs;
  const bool has_bodies = type == "If" || type == "Loop" || type == "Scan";
  for (size_t slot = 0; slot < inputs.size() && !has_bodies; ++slot) {
    const DType dtype = inputs[slot].is_given() ? inputs[slot].dtype() : DType::Undefined;
    if (dtype == DType::Undefined) {
      continue;
    }
    const DType wide = type_to_run_in(*schema, type, slot, dtype);
    if (wide == DType::Undefined && type == "Equal" && dtype == DType::String) {
      throw unsupported(fmt::format("compares strings, which needs {}", kNeedsLaterOpset));
    }
    if (wide == DType::Undefined) {
      throw unsupported(
          fmt::format("needs {} on {}, which ONNX Runtime lacks", type, name_of(dtype)));
    }
    if (wide != dtype) {
      narrow_types.emplace(schema->type_variable(Schema::Side::Input, slot), dtype);
      widened[slot] = cast(inputs[slot], wide);
    }
  }
  const std::optional<Expr> substitute = work_around(type, widened, attributes);
  Exprs outputs =
      substitute ? Exprs{*substitute} : Builder::add(op, widened, attributes, output_count);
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

Expr ImportBuilder::input(const std::string& reserved_name, const ValueType& type) {
  require_loadable(type.dtype);
  Value& value = main_graph_->add_input(reserved_name, type);
  inference_->assume(value, type);
  return expr(&value);
}

void ImportBuilder::output(const Expr& x, const std::string& reserved_name) {
  const Node& node = main_graph_->append({.type = "Identity"}, {x.value()}, {reserved_name});
  main_graph_->add_output(*node.output(0), declarable(x.type()));
}

}  // namespace graftwork::convert
