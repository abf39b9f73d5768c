#pragma once

#include "graftwork/inspect/summary.h"
#include "graftwork/sparse/dense_view.h"

namespace graftwork {

struct CheckpointSummary {
  std::vector<std::string> shards;
  TextMap metadata;  ///< Of all shards together.

  // Compressed tensors count as the dense ones that they stand for.
  std::map<std::string, DTypeTotal> tensors_by_dtype;
  uint64_t dense_bytes = 0;
  uint64_t stored_bytes = 0;

  std::map<std::string, uint64_t> compressed_by_format;
  std::string declared_format;

  std::string quantization_method;                      ///< As the config has it.
  std::map<std::string, uint64_t> quantized_by_format;  ///< Empty if `dequantize` cannot read them.
  std::vector<TensorSummary> weights;
};

/// Of the options, only `weights` applies.
CheckpointSummary inspect(const DenseView& view, const InspectOptions& options = {});

}  // namespace graftwork
