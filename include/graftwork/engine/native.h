#pragma once

#include <functional>

#include "graftwork/engine/build.h"

// Plain serialized TensorRT engines, with no ONNX Runtime involved.
//
// In memory an engine is a `Model` of one node, with the engine's inputs, outputs and profiles.
// `run_model`, `compare_models` and `verify_engines` take it, and need a GPU for that.
namespace graftwork {

struct NativeEngine {
  Model model;
  RuntimeInfo runtime;
  std::string provider;
  uint64_t bytes = 0;
  uint64_t refitted_weights = 0;
  std::vector<std::string> warnings;
};

/// Builds on the TensorRT that `options.runtime.tensorrt` names. A stripped model gets proxy
/// weights. The model is streamed to a temporary file, and the engine stays in another.
NativeEngine build_native_engine(const Model& model, const BuildOptions& options);

/// Loads the engine to find its inputs and outputs, which needs a GPU.
Model open_engine(const std::filesystem::path& path, const TensorRtOptions& tensorrt,
                  const Execution& execution = {});

/// The engine at `path`, with the weights of a model like the one that it was built from. Of the
/// options, `fp16` must be as it was then. Throws, naming them, if weights are missing or differ
/// in type or size.
NativeEngine refit_engine(const std::filesystem::path& path, const Model& weights,
                          const BuildOptions& options);

/// Whole or not at all: if `before_commit` throws, the file is never put in place.
void save_engine(const Model& engine, const std::filesystem::path& path,
                 const Execution& execution = {}, const std::function<void()>& before_commit = {});

}  // namespace graftwork
