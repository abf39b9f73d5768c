#include "graftwork/surgery/extract.h"

#include <fmt/format.h>

#include <unordered_set>

#include "graftwork/graph/edit.h"
#include "internal/formats/onnx/schema.h"
#include "internal/surgery/free_sizes.h"
#include "surgery/interface.h"

namespace graftwork {
namespace {

using namespace surgery;

std::vector<Value*> find_ports(const Model& model, const std::vector<Port>& ports,
                               std::span<Value* const> own) {
  std::vector<Value*> values;
  std::unordered_set<const Value*> seen;
  for (const Port& port : ports) {
    Value* const value = &require_value(model, port.name);
    if (!seen.insert(value).second) {
      throw Error(ErrorCode::InvalidArgument, "is named twice", {}, describe("tensor", port.name));
    }
    values.push_back(value);
  }
  return ports.empty() ? std::vector(own.begin(), own.end()) : values;
}

/// Makes `value` an input, and returns it or the value that has taken its place.
Value& cut_at(Value& value, ValueType type, NameSupply& names) {
  Graph& graph = value.graph();
  Value* input = &value;
  if (value.is_defined()) {
    // A producer may have other outputs that are still needed.
    const std::string name = value.name();
    graph.rename(value, names.fresh(name + "_cut"));
    input = &graph.add_value(name);
    value.replace_uses_with(*input);
  }
  graph.mark_input(*input);
  input->type = std::move(type);
  return *input;
}

void require_sources(const Graph& graph) {
  for (const Value* const value : graph.values()) {
    if (!value->is_defined() && !value->uses().empty()) {
      const Node& user = *value->uses().front().node;
      const std::string need = &user == &graph.results() ? "the outputs" : describe(user);
      throw Error(ErrorCode::InvalidInput,
                  fmt::format("would have no source, yet {} needs it; add it, or a tensor after "
                              "it, to the option `inputs`",
                              need),
                  {}, describe("tensor", value->name()));
    }
  }
}

/// Puts what the caller gave over `type`, and returns whether that changed what was known.
bool impose(const ValueType& given, ValueType& type) {
  const std::string before = format_type(type);
  type.dtype = given.dtype != DType::Undefined ? given.dtype : type.dtype;
  type.shape = given.shape ? given.shape : type.shape;
  return format_type(type) != before;
}

void check_output(const Port& port, ValueType& type) {
  const std::optional<Shape> shape = port.type.fixed_shape();
  const bool both_have_dtypes =
      port.type.dtype != DType::Undefined && type.dtype != DType::Undefined;
  if ((both_have_dtypes && port.type.dtype != type.dtype) || (shape && !type.admits(*shape))) {
    throw Error(
        ErrorCode::InvalidInput,
        fmt::format("is {}; `graftwork insert` can add a Cast or a Reshape", format_type(type)), {},
        describe("output", port.name));
  }
  impose(port.type, type);
}

class Extraction {
 public:
  Extraction(Model& model, const ExtractOptions& options)
      : model_(&model),
        graph_(model.graph.get()),
        options_(&options),
        inputs_(find_ports(model, options.inputs, {})),
        outputs_(find_ports(model, options.outputs, graph_->outputs())) {}

  void run(ExtractReport& report) {
    std::vector<Value*> ports = inputs_;
    ports.insert(ports.end(), outputs_.begin(), outputs_.end());
    std::string failure;
    const std::vector<ValueType> types = find_types(*model_, ports, options_->types, failure);
    TypeGuard guard(*model_);
    graph_->clear_outputs();
    for (size_t index = 0; index < outputs_.size(); ++index) {
      graph_->add_output(*outputs_[index], types[inputs_.size() + index]);
    }
    const bool types_changed = cut(types);
    if (types_changed || options_->types.always_run) {
      guard.refresh();
      require_free_sizes(*model_, uncut_types_, options_->types.runtime);
    }
    for (size_t index = 0; index < options_->outputs.size(); ++index) {
      check_output(options_->outputs[index], graph_->output_type(index));
    }
    describe_ports(report, failure);
  }

 private:
  bool cut(const std::vector<ValueType>& types) {
    const std::vector<Value*> old_inputs(graph_->inputs().begin(), graph_->inputs().end());
    graph_->clear_inputs();
    NameSupply names(*model_);
    bool types_changed = false;
    for (size_t index = 0; index < inputs_.size(); ++index) {
      Value& input = cut_at(*inputs_[index], types[index], names);
      uncut_types_.push_back({&input, input.type});
      types_changed = impose(options_->inputs[index].type, input.type) || types_changed;
    }
    for (Value* const input : old_inputs) {
      if (inputs_.empty() && input->initializer() == nullptr) {
        graph_->mark_input(*input);
      }
    }
    remove_dead_nodes(*graph_);
    require_sources(*graph_);
    // An initializer that the caller could override stays so.
    for (Value* const input : old_inputs) {
      if (!input->is_input() && input->initializer() != nullptr) {
        graph_->mark_input(*input);
      }
    }
    return types_changed;
  }

  void describe_ports(ExtractReport& report, const std::string& failure) const {
    for (const Value* const input : graph_->inputs()) {
      require_declarable(*input, input->type, !options_->inputs.empty(), failure);
      report.inputs.push_back({input->name(), input->type});
      if (input->uses().empty()) {
        report.warnings.push_back(
            fmt::format("no output depends on the input '{}'", input->name()));
      }
    }
    for (size_t index = 0; index < graph_->outputs().size(); ++index) {
      const Value& output = *graph_->outputs()[index];
      require_declarable(output, graph_->output_type(index), !options_->outputs.empty(), failure);
      report.outputs.push_back({output.name(), graph_->output_type(index)});
    }
  }

  Model* model_;
  Graph* graph_;
  const ExtractOptions* options_;
  std::vector<Value*> inputs_;
  std::vector<Value*> outputs_;
  std::vector<TypedValue> uncut_types_;  ///< Of the new inputs, before the caller's were imposed.
};

}  // namespace

ExtractReport extract(Model& model, const ExtractOptions& options) {
  try {
    prepare_for_surgery(model);
    separate_initializers_from_inputs(model);
    ExtractReport report = {.nodes_before = count_nodes(graphs_within(*model.graph))};
    Extraction(model, options).run(report);
    const FunctionTable needed = functions_called_by(*model.graph, function_table(model));
    std::erase_if(model.functions, [&](const Function& each) { return !needed.contains(each.id); });
    model.graph->loose_declarations.clear();
    report.nodes_after = count_nodes(graphs_within(*model.graph));
    return report;
  } catch (const Error& error) {
    throw error.located(model.origin.path());
  }
}

}  // namespace graftwork
