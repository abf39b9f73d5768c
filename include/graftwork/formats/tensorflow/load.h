#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "graftwork/graph/model.h"

namespace graftwork {

struct TensorFlowLoadOptions {
  /// A checkpoint's name in the model's folder, or its path. By default the latest.
  std::string checkpoint;

  /// Which of a SavedModel's graphs to take. By default the only one, or the one for "serve".
  std::vector<std::string> tags;

  /// By default "serving_default", "serve" or the only one.
  std::string signature;
};

/// Whether the path is a graph, a checkpoint or a SavedModel, or is meant as one.
bool is_tensorflow(const std::filesystem::path& path);

/// Reads a GraphDef, a MetaGraphDef, a checkpoint or a SavedModel, binary or text, into a model of
/// the TensorFlow dialect; nodes.h describes it. No weight is read.
///
/// The inputs and outputs are the signature's, or else detected. With several signatures and none
/// chosen there are none. A checkpoint without a graph gives a variable for each tensor.
Model load_tensorflow(const std::filesystem::path& path, const TensorFlowLoadOptions& options = {});

}  // namespace graftwork
