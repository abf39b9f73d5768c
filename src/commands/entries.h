#pragma once

#include <optional>
#include <string>

#include "graftwork/inspect/summary.h"
#include "graftwork/tensor/measure.h"
#include "internal/analysis/weights.h"
#include "internal/base/text.h"
#include "internal/commands/report.h"

// The entries that several commands' reports have, each in one form.
namespace graftwork::commands {

/// Adds the model's inputs and outputs.
void report_interface(const Model& model, size_t row_limit, Report& report);

/// Adds a file or a folder that was written, under `key`.
void report_written(const char* key, const std::string& path, uint64_t bytes, Report& report);
void report_written(const char* key, const std::string& path, Report& report);

template <typename T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

Json to_json(const ModelSummary::Port& port);
Json to_json(const TensorLabel& tensor);
Json to_json(const Difference& difference);

/// The name, and the type with the shape.
Text::Row to_row(const TensorLabel& tensor);
Text::Row to_row(const ModelSummary::Port& port);

/// "float32 [2, 3]".
std::string format_tensor_type(DType dtype, const Shape& shape);

/// "12 weights (1.5 MiB)", for entries that have a `tensor` label.
template <typename Entries>
std::string count_weights(const Entries& entries) {
  uint64_t bytes = 0;
  for (const auto& entry : entries) {
    bytes += entry.tensor.bytes;
  }
  return count_of(entries.size(), "weight") + " (" + format_bytes(bytes) + ")";
}

/// Does nothing if no node had the old batch in it.
void report_freed_batch(uint64_t rewritten_nodes, Report& report);

}  // namespace graftwork::commands
