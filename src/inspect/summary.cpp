#include "graftwork/inspect/summary.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "internal/base/text.h"
#include "internal/formats/tensorflow/interface.h"

namespace graftwork {
namespace {

constexpr size_t kPreviewLength = 6;
constexpr size_t kLongestList = 16;
constexpr size_t kLongestText = 120;

std::string quoted(const std::string& text) {
  const bool cut = text.size() > kLongestText;
  return fmt::format("\"{}{}\"", text.substr(0, kLongestText), cut ? "..." : "");
}

std::vector<std::string> leading_items(const Tensor& tensor) {
  std::vector<std::string> items;
  if (tensor.dtype() == DType::String) {
    std::ranges::transform(tensor.leading_strings(kPreviewLength), std::back_inserter(items),
                           [](const std::string& text) { return quoted(text); });
  } else if (tensor.dtype() == DType::Int64 || tensor.dtype() == DType::Int32) {
    for (const int64_t integer : tensor.leading_integers(kPreviewLength)) {
      items.push_back(std::to_string(integer));
    }
  } else {
    for (const double number : tensor.leading_numbers(kPreviewLength)) {
      items.push_back(fmt::format("{:.5g}", number));
    }
  }
  if (tensor.element_count() > items.size()) {
    items.emplace_back("...");
  }
  return items;
}

std::string preview_of(const Tensor& tensor) {
  if (tensor.is_absent()) {
    return "(stripped)";
  }
  const DTypeKind kind = kind_of(tensor.dtype());
  if (!tensor.is_readable() || kind == DTypeKind::Unknown || kind == DTypeKind::Complex) {
    return "(not shown)";
  }
  return fmt::format("{}", fmt::join(leading_items(tensor), ", "));
}

struct AttributeFormatter {
  std::string operator()(std::monostate /*nothing*/) const { return "(not shown)"; }
  std::string operator()(float number) const { return fmt::format("{}", number); }
  std::string operator()(int64_t integer) const { return std::to_string(integer); }
  std::string operator()(const std::string& text) const { return quoted(text); }
  std::string operator()(const Graph* graph) const {
    return fmt::format("graph of {}", count_of(graph->node_count(), "node"));
  }
  std::string operator()(const Constant& constant) const {
    const Tensor& tensor = constant.tensor;
    return fmt::format("{} {} {{{}}}", name_of(tensor.dtype()), format_shape(tensor.shape()),
                       preview_of(tensor));
  }
  std::string operator()(const SparseConstantPtr& sparse) const {
    return fmt::format("sparse {} {}", name_of(sparse->values.tensor.dtype()),
                       format_shape(sparse->shape));
  }
  template <typename T>
  std::string operator()(const std::vector<T>& list) const {
    std::vector<std::string> items;
    for (const T& item : std::span(list).first(std::min(list.size(), kLongestList))) {
      items.push_back((*this)(item));
    }
    return fmt::format("[{}{}]", fmt::join(items, ", "), list.size() > kLongestList ? ", ..." : "");
  }
};

std::vector<std::string> names_of(std::span<Value* const> values) {
  std::vector<std::string> names;
  for (const Value* const value : values) {
    names.push_back(value != nullptr ? value->name() : "");
  }
  return names;
}

/// Lists a graph's nodes, each followed by those of its subgraphs.
void list_layers(const Graph& graph, const std::string& scope, const InspectOptions& options,
                 std::vector<ModelSummary::Layer>& layers) {
  for (const Node& node : graph.nodes()) {
    ModelSummary::Layer layer = {scope, node.name(), format_operator(node.op),
                                 names_of(node.inputs()), names_of(node.outputs())};
    for (const Node* const earlier : node.control_inputs()) {
      layer.inputs.push_back("^" + earlier->name());
    }
    for (const Attribute& attribute :
         node.attributes().first(options.attributes ? node.attributes().size() : 0)) {
      layer.attributes.push_back(
          {attribute.name, attribute.reference.empty()
                               ? std::visit(AttributeFormatter(), attribute.value)
                               : "@" + attribute.reference});
    }
    layers.push_back(std::move(layer));
    for (const Attribute& attribute : node.attributes()) {
      for (const Graph* const subgraph : attribute.all<Graph*>()) {
        const std::string owner = node.name().empty() ? node.op.type : node.name();
        const std::string inner =
            fmt::format("{}{}{}/{}", scope, scope.empty() ? "" : "/", owner, attribute.name);
        list_layers(*subgraph, inner, options, layers);
      }
    }
  }
}

void add_constants(const Model& model, const InspectOptions& options, ModelSummary& summary) {
  const auto add = [&](const std::string& name, const Tensor& tensor) {
    DTypeTotal& total = summary.constants_by_dtype[name_of(tensor.dtype())];
    ++total.tensors;
    total.bytes += tensor.byte_size();
    summary.stripped_count += tensor.is_absent() ? 1 : 0;
    if (options.weights) {
      summary.weights.push_back(summarize_tensor(name, tensor));
    }
  };
  for (const ConstantSite& site : all_constants(model)) {
    add(site.name, site.constant->tensor);
  }
  for (const SparseConstant* const sparse : all_sparse_constants(model)) {
    add(sparse->values.name + " (sparse values)", sparse->values.tensor);
    add(sparse->values.name + " (sparse indices)", sparse->indices.tensor);
  }
}

}  // namespace

TensorSummary summarize_tensor(const std::string& name, const Tensor& tensor) {
  return {name, tensor.dtype(), tensor.shape(), tensor.byte_size(), preview_of(tensor)};
}

ModelSummary inspect(const Model& model, const InspectOptions& options) {
  const Graph& main_graph = *model.graph;
  ModelSummary summary = {
      .dialect = model.dialect,
      .graph_name = main_graph.name,
      .producer = single_line(model.producer_name + " " + model.producer_version),
      .format_version = model.format_version,
      .opsets = model.opsets,
      .metadata = model.metadata};
  for (const Value* const input : main_graph.inputs()) {
    if (input->initializer() == nullptr) {
      summary.inputs.push_back({input->name(), input->type, tf::signature_key_of(model, *input)});
    }
  }
  for (size_t index = 0; index < main_graph.outputs().size(); ++index) {
    const Value& output = *main_graph.outputs()[index];
    summary.outputs.push_back(
        {output.name(), main_graph.output_type(index), tf::signature_key_of(model, output)});
  }
  for (const std::filesystem::path& path : model.origin.data_paths) {
    summary.data_files.push_back(path.string());
  }
  for (const Graph* const graph : all_graphs(model)) {
    summary.node_count += graph->node_count();
    for (const Node& node : graph->nodes()) {
      ++summary.operator_counts[format_operator(node.op)];
    }
  }
  add_constants(model, options, summary);

  const bool with_layers = options.layers || options.attributes;
  if (with_layers) {
    list_layers(main_graph, "", options, summary.layers);
  }
  for (const Function& function : model.functions) {
    summary.functions.push_back(format_operator(function.id));
    if (with_layers) {
      list_layers(*function.body, "function " + summary.functions.back(), options, summary.layers);
    }
  }
  return summary;
}

}  // namespace graftwork
