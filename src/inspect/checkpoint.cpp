#include "graftwork/inspect/checkpoint.h"

#include "graftwork/quant/dequantize.h"
#include "internal/formats/safetensors/model_facts.h"

namespace graftwork {

CheckpointSummary inspect(const DenseView& view, const InspectOptions& options) {
  const Checkpoint& checkpoint = view.checkpoint;
  CheckpointSummary summary = {.dense_bytes = total_bytes(checkpoint.tensors),
                               .stored_bytes = view.stored_bytes,
                               .declared_format = view.declared_format};
  for (const Checkpoint::Shard& shard : checkpoint.shards) {
    summary.shards.push_back(shard.name);
    summary.metadata.merge(shard.metadata.value_or(TextMap()));
  }
  for (const auto& [name, tensor] : checkpoint.tensors) {
    DTypeTotal& total = summary.tensors_by_dtype[name_of(tensor.dtype())];
    ++total.tensors;
    total.bytes += tensor.byte_size();
    if (options.weights) {
      summary.weights.push_back(summarize_tensor(name, tensor));
    }
  }
  for (const CompressedTensor& tensor : view.compressed) {
    ++summary.compressed_by_format[tensor.format];
  }
  summary.quantization_method = quantization_method_of(checkpoint.config);
  for (const QuantizedWeight& weight : plan_dequantize_if_known(view).report.weights) {
    ++summary.quantized_by_format[weight.format];
  }
  return summary;
}

}  // namespace graftwork
