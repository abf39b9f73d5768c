#include "commands/entries.h"

#include <fmt/format.h>

#include <cmath>

#include "internal/formats/tensorflow/interface.h"

namespace graftwork::commands {

void report_interface(const Model& model, size_t row_limit, Report& report) {
  const Graph& graph = *model.graph;
  for (const bool are_inputs : {true, false}) {
    Json& entries = report.document[are_inputs ? "inputs" : "outputs"] = Json::array();
    std::vector<Text::Row> rows;
    for (const Value* const value : are_inputs ? graph.inputs() : graph.outputs()) {
      const ModelSummary::Port port = {value->name(),
                                       are_inputs ? value->type : graph.output_type(rows.size()),
                                       tf::signature_key_of(model, *value)};
      entries.push_back(to_json(port));
      rows.push_back(to_row(port));
    }
    report.text.section(are_inputs ? "Inputs:" : "Outputs:", rows, row_limit);
  }
}

void report_written(const char* key, const std::string& path, uint64_t bytes, Report& report) {
  report.document[key] = {{"path", path}, {"bytes", bytes}};
  report.text.line(fmt::format("Wrote {} ({})", path, format_bytes(bytes)));
}

void report_written(const char* key, const std::string& path, Report& report) {
  report.document[key] = {{"path", path}};
  report.text.line("Wrote " + path);
}

Json to_json(const ModelSummary::Port& port) {
  const auto& [name, type, key] = port;
  Json shape = type.shape ? Json::array() : Json();
  for (const Dimension& dimension : type.shape.value_or(std::vector<Dimension>())) {
    const Json symbol = dimension.symbol.empty() ? Json() : Json(dimension.symbol);
    shape.push_back(dimension.size ? Json(*dimension.size) : symbol);
  }
  const std::string dtype = type.other.empty() ? name_of(type.dtype) : type.other;
  Json entry = {{"name", name}, {"dtype", dtype}, {"shape", shape}};
  if (!key.empty()) {
    entry["key"] = key;
  }
  return entry;
}

Json to_json(const TensorLabel& tensor) {
  return {{"name", tensor.name},
          {"dtype", name_of(tensor.dtype)},
          {"shape", tensor.shape},
          {"bytes", tensor.bytes},
          {"role", name_of(tensor.role)}};
}

Json to_json(const Difference& difference) {
  // JSON has no infinity.
  const auto number = [](double value) { return std::isfinite(value) ? Json(value) : Json("inf"); };
  return {{"compared", difference.compared},
          {"differing", difference.differing},
          {"max_abs_error", number(difference.max_absolute)},
          {"max_rel_error", number(difference.max_relative)},
          {"mean_abs_error", number(difference.mean_absolute)}};
}

Text::Row to_row(const TensorLabel& tensor) {
  return {tensor.name, format_tensor_type(tensor.dtype, tensor.shape)};
}

Text::Row to_row(const ModelSummary::Port& port) {
  Text::Row row = {port.name, format_type(port.type)};
  if (!port.key.empty()) {
    row.push_back(fmt::format("'{}' in the signature", port.key));
  }
  return row;
}

std::string format_tensor_type(DType dtype, const Shape& shape) {
  return name_of(dtype) + " " + format_shape(shape);
}

void report_freed_batch(uint64_t rewritten_nodes, Report& report) {
  if (rewritten_nodes != 0) {
    report.document["freed_batch"] = {{"rewritten_nodes", rewritten_nodes}, {"proved", true}};
    report.text.line(fmt::format("Freed the batch in {}; three batches at once equal three in turn",
                                 count_of(rewritten_nodes, "node")));
  }
}

}  // namespace graftwork::commands
