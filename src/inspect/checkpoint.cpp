#include "graftwork/inspect/checkpoint.h"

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
  return summary;
}

}  // namespace graftwork
