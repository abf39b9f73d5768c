#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "graftwork/jobs/job.h"

namespace graftwork {

/// A tensor that is stored in a sparse format.
struct CompressedTensor {
  std::string name;  ///< Of the dense tensor.
  std::string format;
  uint64_t dense_bytes = 0;
  uint64_t stored_bytes = 0;
};

/// A checkpoint as it would be if it were not compressed. Nothing is decoded until it is read, so
/// a loop over `checkpoint.tensors` streams one tensor at a time. Each dense tensor is in the shard
/// that holds its values, and the config has no sparsity in it.
struct DenseView : CheckpointJob {
  std::vector<CompressedTensor> compressed;
  std::string declared_format;  ///< The one that the stored config names, if any.
  std::vector<std::string> declared_targets;
  uint64_t stored_bytes = 0;  ///< Of all tensors.
};

/// Adds the decoding to the job. It finds the compressed modules by their tensors' names, whatever
/// the config says. Throws on a module that lacks a part, or whose parts do not fit its shape.
DenseView dense_view_of(CheckpointJob stored);

inline DenseView open_dense(const std::filesystem::path& path) {
  return dense_view_of(open_job(path));
}

/// The lazy dense tensors for a map of tensors, some of which may be parts of compressed ones.
TensorMap decompress_tensors(const TensorMap& stored);

/// Reads every mask and checks its count, and that the config and the tensors agree.
void check_checkpoint(const DenseView& view, const Execution& execution = {});

}  // namespace graftwork
