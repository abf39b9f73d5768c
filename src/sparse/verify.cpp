#include "graftwork/sparse/compress.h"
#include "graftwork/tensor/measure.h"
#include "internal/sparse/transforms.h"

namespace graftwork {

void verify_written(const CheckpointJob& job, const std::filesystem::path& written,
                    const Execution& execution) {
  CheckpointPlan unencoded = {job.edits};
  while (!unencoded.edits.empty() && sparse::is_encoding(unencoded.edits.back())) {
    unencoded.edits.pop_back();
  }
  const std::filesystem::path& input = job.checkpoint.path;
  const TensorMap expected =
      dense_view_of(apply_plan(open_job(input), unencoded)).checkpoint.tensors;
  const TensorMap output = open_dense(written).checkpoint.tensors;
  for (const auto& [name, tensor] : expected) {
    const auto found = output.find(name);
    if (found == output.end() || found->second.dtype() != tensor.dtype() ||
        found->second.shape() != tensor.shape() ||
        compare_tensors(tensor, found->second, {}, execution).differing != 0) {
      throw Error(ErrorCode::CheckFailed, "does not read back the same, so nothing was written",
                  input, describe("tensor", name));
    }
  }
}

}  // namespace graftwork
