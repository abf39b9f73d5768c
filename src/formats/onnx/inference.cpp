#include <fmt/format.h>

#include <algorithm>

#include "formats/onnx/fatal_attributes.h"
#include "formats/onnx/inference_context.h"
#include "formats/onnx/proto.h"
#include "formats/onnx/schema_access.h"
#include "graftwork/graph/copy.h"
#include "graftwork/graph/verify.h"
#include "internal/base/foreign_call.h"
#include "internal/base/limits.h"
#include "internal/base/text.h"
#include "internal/formats/onnx/symbols.h"
#include "internal/graph/guards.h"

namespace graftwork {
namespace {

void clear_shape(onnx::TypeProto& type) {
  if (type.has_tensor_type()) {
    type.mutable_tensor_type()->clear_shape();
  } else if (type.has_sequence_type()) {
    clear_shape(*type.mutable_sequence_type()->mutable_elem_type());
  } else if (type.has_optional_type()) {
    clear_shape(*type.mutable_optional_type()->mutable_elem_type());
  }
}

}  // namespace

ValueType declarable(ValueType type) {
  if (!type.other.empty()) {
    onnx::ValueInfoProto declaration;
    onnx_io::parse_into(declaration, type.unmodelled);
    clear_shape(*declaration.mutable_type());
    type.unmodelled = declaration.SerializeAsString();
  }
  for (size_t axis = 0; type.shape && axis < type.shape->size(); ++axis) {
    (*type.shape)[axis].symbol = name_of((*type.shape)[axis]);
  }
  return type;
}

Inference::Inference(const Model& model, bool trusts_names)
    : model_(&model), opsets_(model.opsets), trusts_names_(trusts_names) {
  const size_t count = calls_are_bounded(model) ? model.functions.size() : 0;
  for (size_t index = 0; index < count; ++index) {
    functions_.emplace(model.functions[index].id, index);
  }
}

std::string Inference::infer_new(const Node& node, std::span<const Opset> opsets) {
  opsets_ = opsets.empty() ? std::span<const Opset>(model_->opsets) : opsets;
  const size_t failures_before = failures_.size();
  infer_node(node);
  std::string cause = failures_.size() > failures_before ? failures_.back().cause : "";
  failures_.resize(failures_before);
  return cause;
}

void Inference::run() {
  std::vector<ValueType> input_types;
  for (const Value* const input : model_->graph->inputs()) {
    input_types.push_back(input->type);
  }
  facts_.reserve(model_->graph->node_count());
  infer_graph(*model_->graph, input_types);
}

const Fact& Inference::fact(const Value* value) const {
  static const Fact nothing;
  const auto found = facts_.find(value);
  return found == facts_.end() ? nothing : found->second;
}

void Inference::add_failure(const Node& node, std::string cause) {
  failures_.push_back({outermost_call_ != nullptr ? outermost_call_ : &node, std::move(cause)});
}

Dimension Inference::new_symbol(const std::string& name) {
  return {.symbol = fmt::format("{}{}{}", name, kSymbolMark, ++symbol_count_)};
}

void Inference::set_type(const Value& value, ValueType type, Symbols symbols) {
  if (type.shape && type.shape->size() > limits::kRank) {
    type.shape.reset();
  }
  for (size_t axis = 0; type.shape && axis < type.shape->size(); ++axis) {
    Dimension& dimension = (*type.shape)[axis];
    const size_t mark = dimension.symbol.rfind(kSymbolMark);
    if (dimension.is_fixed()) {
      dimension = {.size = dimension.size};
    } else if (symbols == Symbols::Declared && trusts_names_ && mark == std::string::npos &&
               !dimension.symbol.empty()) {
      dimension = {.symbol = dimension.symbol + kSymbolMark};
    } else if (symbols != Symbols::Inferred || mark == std::string::npos) {
      dimension = new_symbol(dimension.symbol.substr(0, mark));
    }
  }
  if (type.other.empty()) {
    type.unmodelled.clear();
  }
  facts_[&value] = {.type = std::move(type)};
}

void Inference::set_constant(const Value& value, const Tensor& tensor) {
  facts_[&value] = {.type = ValueType::tensor(tensor.dtype(), tensor.shape()),
                    .constant = tensor.is_readable() ? std::optional(tensor) : std::nullopt};
}

void Inference::infer_graph(const Graph& graph, std::span<const ValueType> input_types) {
  for (size_t index = 0; index < graph.inputs().size(); ++index) {
    const Value& input = *graph.inputs()[index];
    const bool is_given = index < input_types.size() && input_types[index].is_known();
    ValueType declared = input.type;
    declared.shape.reset();
    set_type(input, is_given ? input_types[index] : declared, Symbols::Declared);
  }
  for (const Value* const value : graph.values()) {
    if (value->producer() != nullptr) {
      continue;
    }
    if (const std::optional<Tensor> tensor = fixed_tensor(*value, *model_)) {
      set_constant(*value, *tensor);
    } else if (const SparseConstant* const sparse = value->sparse_initializer()) {
      set_type(*value, ValueType::tensor(sparse->values.tensor.dtype(), sparse->shape),
               Symbols::Declared);
    }
  }
  refine_inputs(graph);
  for (const Node& node : graph.nodes()) {
    infer_node(node);
  }
}

std::vector<ValueType> Inference::infer_call(const Node& call, const Function& function) {
  Graph body(&call.graph());
  GraphCopier copier = GraphCopier::for_call(call, function);
  copier.copy_body(*function.body, body);
  const std::span<const Opset> outer_opsets = std::exchange(opsets_, function.opsets);
  const Node* const outer_call = outermost_call_;
  outermost_call_ = outer_call != nullptr ? outer_call : &call;
  infer_graph(body, {});
  outermost_call_ = outer_call;
  opsets_ = outer_opsets;

  std::vector<ValueType> types;
  for (Value* const output : function.body->outputs()) {
    types.push_back(fact(copier.copy_of(output)).type);
  }
  for (const Graph* const graph : graphs_within(body)) {
    for (const Value* const value : graph->values()) {
      facts_.erase(value);
    }
  }
  for (Node& node : body.nodes()) {
    body.erase(node);  // The call's inputs list these nodes among their uses.
  }
  return types;
}

std::vector<ValueType> Inference::infer_operator(const Node& node, const Schema& schema,
                                                 bool& is_well_formed) {
  onnx_io::refuse_fatal_attributes(node, fact(node.input(0)).type);
  const onnx::OpSchema& op = SchemaAccess::of(schema);
  NodeContext context(*this, node);
  bool has_shapes = false;
  is_well_formed = false;
  try {
    if (!op.Deprecated()) {
      const ForeignCall call("libonnx", [&] { return describe(node); });
      op.Verify(context.proto());
      is_well_formed = true;
      op.GetTypeAndShapeInferenceFunction()(context);
      has_shapes = true;
      op.CheckInputOutputType(context);
    }
  } catch (const Error&) {
    throw;
  } catch (const std::exception& error) {
    if (context.knows_every_input()) {
      add_failure(node, single_line(error.what()));
    }
  }
  for (const Graph* const subgraph : subgraphs_of(node)) {
    if (!context.has_inferred(subgraph)) {
      infer_graph(*subgraph, {});
    }
  }
  std::vector<ValueType> types;
  for (size_t slot = 0; slot < node.outputs().size(); ++slot) {
    types.push_back(context.output_type(slot));
    if (!has_shapes) {
      types.back().shape.reset();
    }
  }
  return types;
}

void Inference::infer_node(const Node& node) {
  if (const std::optional<Constant> constant = constant_of(node);
      constant && node.output(0) != nullptr) {
    set_constant(*node.output(0), constant->tensor);
    return;
  }
  const auto function = functions_.find(node.op);
  const std::optional<Schema> schema =
      function == functions_.end() ? Schema::find(node, opsets_) : std::nullopt;
  bool is_well_formed = true;
  std::vector<ValueType> types;
  if (schema) {
    types = infer_operator(node, *schema, is_well_formed);
  } else {
    for (const Graph* const subgraph : subgraphs_of(node)) {
      infer_graph(*subgraph, {});
    }
    types = function != functions_.end() ? infer_call(node, model_->functions[function->second])
                                         : types;
  }
  types.resize(node.outputs().size());

  // The tensors of a sequence share one type, and need not share its dimensions.
  const bool keep_symbols = std::ranges::all_of(
      node.inputs(), [&](const Value* input) { return fact(input).type.other.empty(); });
  for (size_t slot = 0; slot < types.size(); ++slot) {
    const Value* const output = node.output(slot);
    if (output == nullptr) {
      continue;
    }
    ValueType& type = types[slot];
    if (!schema && !type.shape && type.other.empty() && declared_type(*output).is_known()) {
      type = declared_type(*output);
    } else if (type.dtype == DType::Undefined && type.other.empty()) {
      type.dtype = declared_type(*output).dtype;
    }
    if (node.is("Loop") && !type.other.empty()) {
      type = declarable(type);  // libonnx keeps the shape that its elements had at the start.
    }
    set_type(*output, std::move(type), keep_symbols ? Symbols::Inferred : Symbols::Unrelated);
  }
  if (is_well_formed) {
    refine(node);
  }
}

}  // namespace graftwork
