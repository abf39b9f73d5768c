#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "commands/entries.h"
#include "commands/graph_edits.h"
#include "commands/input.h"
#include "commands/registry.h"
#include "graftwork/graph/hash.h"
#include "graftwork/inspect/checkpoint.h"
#include "graftwork/network/profiles.h"

namespace graftwork::commands {
namespace {

std::string domain_name(const Opset& opset) {
  return opset.domain.empty() ? "ai.onnx" : opset.domain;
}

Json properties_to_json(const std::vector<Property>& properties) {
  Json object = Json::object();
  for (const Property& property : properties) {
    object[property.key] = property.value;
  }
  return object;
}

Json ports_to_json(const std::vector<ModelSummary::Port>& ports) {
  Json list = Json::array();
  for (const ModelSummary::Port& port : ports) {
    list.push_back(to_json(port));
  }
  return list;
}

using Totals = std::map<std::string, DTypeTotal>;

Json totals_to_json(const Totals& totals) {
  Json object = Json::object();
  for (const auto& [dtype, total] : totals) {
    object[dtype] = {{"tensors", total.tensors}, {"bytes", total.bytes}};
  }
  return object;
}

void add_totals(std::string_view title, const Totals& totals, Text& text) {
  std::vector<Text::Row> rows;
  for (const auto& [dtype, total] : totals) {
    rows.push_back({dtype, count_of(total.tensors, "tensor"), format_bytes(total.bytes)});
  }
  text.line(title);
  text.table(rows);
}

Json summary_to_json(const CheckpointSummary& summary) {
  return {
      {"format", "safetensors"},
      {"shards", summary.shards},
      {"metadata", summary.metadata},
      {"tensors", totals_to_json(summary.tensors_by_dtype)},
      {"dense_bytes", summary.dense_bytes},
      {"stored_bytes", summary.stored_bytes},
      {"compressed", summary.compressed_by_format},
      {"declared_format", summary.declared_format.empty() ? Json() : Json(summary.declared_format)},
      {"quantization",
       {{"method",
         summary.quantization_method.empty() ? Json() : Json(summary.quantization_method)},
        {"weights", summary.quantized_by_format}}}};
}

Text summary_to_text(const CheckpointSummary& summary) {
  Text text;
  text.line(fmt::format("safetensors checkpoint of {} in {}", format_bytes(summary.stored_bytes),
                        count_of(summary.shards.size(), "file")));
  for (const auto& [format, count] : summary.compressed_by_format) {
    text.line(fmt::format("Stored as {}: {}", format, count_of(count, "tensor")));
  }
  if (!summary.declared_format.empty()) {
    text.line("Sparsity config: " + summary.declared_format);
  }
  if (!summary.quantization_method.empty()) {
    text.line("Quantization config: " + summary.quantization_method);
  }
  for (const auto& [format, count] : summary.quantized_by_format) {
    text.line(fmt::format("Quantized as {}: {}", format, count_of(count, "weight")));
  }
  add_totals(summary.compressed_by_format.empty() ? "Tensors:" : "Tensors, once decompressed:",
             summary.tensors_by_dtype, text);
  return text;
}

Json summary_to_json(const ModelSummary& summary) {
  Json document = {{"format", summary.dialect == Dialect::Onnx ? "onnx" : "tensorflow"},
                   {"graph", summary.graph_name},
                   {"producer", summary.producer},
                   {"ir_version", summary.format_version},
                   {"opsets", Json::object()},
                   {"metadata", properties_to_json(summary.metadata)},
                   {"inputs", ports_to_json(summary.inputs)},
                   {"outputs", ports_to_json(summary.outputs)},
                   {"functions", summary.functions},
                   {"data_files", summary.data_files},
                   {"nodes", summary.node_count},
                   {"operators", summary.operator_counts},
                   {"constants", totals_to_json(summary.constants_by_dtype)},
                   {"stripped", summary.stripped_count}};
  for (const Opset& opset : summary.opsets) {
    document["opsets"][domain_name(opset)] = opset.version;
  }
  return document;
}

void add_ports(std::string_view title, const std::vector<ModelSummary::Port>& ports, Text& text) {
  std::vector<Text::Row> rows;
  for (const ModelSummary::Port& port : ports) {
    rows.push_back(to_row(port));
  }
  text.line(title);
  text.table(rows);
}

void add_heading(const ModelSummary& summary, Text& text) {
  const std::string from = summary.producer.empty() ? "" : ", from " + summary.producer;
  if (summary.dialect == Dialect::TensorFlow) {
    text.line(fmt::format("TensorFlow graph, version {}{}", summary.format_version, from));
    for (const auto& [key, value] : summary.metadata) {
      text.line(fmt::format("  {}: {}", key, value));
    }
    return;
  }
  std::vector<std::string> opsets;
  for (const Opset& opset : summary.opsets) {
    opsets.push_back(fmt::format("{} {}", domain_name(opset), opset.version));
  }
  text.line(fmt::format("ONNX graph '{}', IR version {}{}", summary.graph_name,
                        summary.format_version, from));
  text.line(fmt::format("Opsets: {}", fmt::join(opsets, ", ")));
}

Text summary_to_text(const ModelSummary& summary, size_t row_limit) {
  Text text;
  add_heading(summary, text);
  add_ports("Inputs:", summary.inputs, text);
  add_ports("Outputs:", summary.outputs, text);

  std::vector<std::pair<std::string, uint64_t>> counts(summary.operator_counts.begin(),
                                                       summary.operator_counts.end());
  std::ranges::stable_sort(counts, std::greater<>(),
                           [](const auto& entry) { return entry.second; });
  std::vector<Text::Row> rows;
  for (const auto& [op, count] : counts) {
    rows.push_back({op, std::to_string(count)});
  }
  const size_t functions = summary.functions.size();
  text.line(fmt::format("{}{}:", count_of(summary.node_count, "node"),
                        functions == 0 ? "" : ", with " + count_of(functions, "local function")));
  text.table(rows);

  add_totals(summary.stripped_count == 0
                 ? "Constants:"
                 : fmt::format("Constants, {} of them stripped:", summary.stripped_count),
             summary.constants_by_dtype, text);

  rows.clear();
  for (const std::string& file : summary.data_files) {
    rows.push_back({file});
  }
  if (!rows.empty()) {
    text.line(summary.dialect == Dialect::Onnx ? "External data:" : "Checkpoint:");
    text.table(rows, row_limit);
  }
  return text;
}

void add_layers(const ModelSummary& summary, Json& document, Text& text) {
  text.line("Layers:");
  Json& layers = document["layers"] = Json::array();
  for (const ModelSummary::Layer& layer : summary.layers) {
    text.line(fmt::format("  {}{} = {}({}){}", layer.scope.empty() ? "" : "[" + layer.scope + "] ",
                          fmt::join(layer.outputs, ", "), layer.op, fmt::join(layer.inputs, ", "),
                          layer.name.empty() ? "" : "  # " + layer.name));
    for (const Property& attribute : layer.attributes) {
      text.line(fmt::format("      {} = {}", attribute.key, attribute.value));
    }
    layers.push_back({{"scope", layer.scope},
                      {"name", layer.name},
                      {"op", layer.op},
                      {"inputs", layer.inputs},
                      {"outputs", layer.outputs},
                      {"attributes", properties_to_json(layer.attributes)}});
  }
}

void add_weights(const std::vector<TensorSummary>& tensors, Json& document, Text& text) {
  std::vector<Text::Row> rows;
  Json& weights = document["weights"] = Json::array();
  for (const TensorSummary& tensor : tensors) {
    rows.push_back({tensor.name, format_tensor_type(tensor.dtype, tensor.shape), tensor.preview});
    weights.push_back({{"name", tensor.name},
                       {"dtype", name_of(tensor.dtype)},
                       {"shape", tensor.shape},
                       {"bytes", tensor.bytes},
                       {"preview", tensor.preview}});
  }
  text.line("Weights:");
  text.table(rows);
}

void add_profiles(const std::vector<Profile>& profiles, Json& document, Text& text) {
  if (profiles.empty()) {
    return;
  }
  const std::map<std::string, std::string> options = provider_options(profiles);
  document["profiles"] = {{"trtexec", trtexec_flags(profiles)}, {"provider_options", options}};
  text.line("Profiles:");
  text.line("  trtexec " + trtexec_flags(profiles));
  for (const auto& [name, value] : options) {
    text.line(fmt::format("  {}={}", name, value));
  }
}

class InspectCommand final : public Command {
 public:
  Options options() override {
    return concatenated(
        input_.options(),
        {input_.float16_option(),
         option::names("--show", "What else to list", &show_)
             .one_of({"layers", "attrs", "weights"}),
         option::flag("--hash-weights", "Let the hash cover the weights too", &hash_weights_),
         graph_.tensorboard_option()});
  }

  Outcome run(const Context& context, const Options& /*given*/) override {
    const InspectOptions options = {.layers = shows("layers") || shows("attrs"),
                                    .attributes = shows("attrs"),
                                    .weights = shows("weights")};
    return {input_.is_checkpoint() ? inspect_checkpoint(options) : inspect_model(options, context)};
  }

 private:
  Report inspect_model(const InspectOptions& options, const Context& context) const {
    Model model = input_.load_any_version();
    Report casting;
    input_.cast_if_asked(model, context, casting);
    graph_.cut(model);
    const ModelSummary summary = inspect(model, options);
    Report report = {summary_to_json(summary), summary_to_text(summary, context.row_limit()),
                     casting.warnings};
    auto& [document, text, warnings] = report;
    document["input"] = input_.source.to_json();
    try {
      add_profiles(stored_profiles(model), document, text);
    } catch (const Error& error) {
      warnings.emplace_back(error.what());
    }
    const std::string hash = structural_hash(model, {hash_weights_, context.execution()});
    document["hash"] = hash;
    text.line(fmt::format("SHA-256 of the structure{}: {}", hash_weights_ ? " and the weights" : "",
                          hash));
    if (options.layers) {
      add_layers(summary, document, text);
    }
    if (options.weights) {
      add_weights(summary.weights, document, text);
    }
    graph_.save_if_asked(model, context, report);
    return report;
  }

  Report inspect_checkpoint(const InspectOptions& options) const {
    if (options.layers) {
      throw misuse("a checkpoint has no layers; use the option `show=weights`");
    }
    if (hash_weights_ || graph_.saves()) {
      throw misuse(
          "the option `hash_weights` and the option `save_tensorboard` need a graph, which a "
          "checkpoint lacks");
    }
    const DenseView view = open_dense(input_.source.path);
    const CheckpointSummary summary = inspect(view, options);
    Report report = {summary_to_json(summary), summary_to_text(summary), view.warnings};
    report.document["input"] = input_.source.to_json();
    if (options.weights) {
      add_weights(summary.weights, report.document, report.text);
    }
    return report;
  }

  bool shows(std::string_view part) const { return std::ranges::find(show_, part) != show_.end(); }

  ModelInput input_;
  GraphEdits graph_;
  Names show_;
  bool hash_weights_ = false;
};

}  // namespace

void register_inspect(Registry& registry) {
  registry.add<InspectCommand>({.name = "inspect",
                                .summary = "Show a model's inputs, outputs, operators and sizes",
                                .example = "graftwork inspect model.onnx --show layers attrs",
                                .polygraphy_spelling = "inspect model",
                                .takes_broken_models = true});
}

}  // namespace graftwork::commands
