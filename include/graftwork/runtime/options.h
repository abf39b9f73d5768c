#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "graftwork/formats/arrays/samples.h"
#include "graftwork/graph/model.h"

namespace graftwork {

struct TensorFlowOptions {
  /// libtensorflow_cc.so.2 or libtensorflow.so.2, or its folder. By default the one that the
  /// variable GRAFTWORK_TENSORFLOW_LIB names, else that of the Python on the PATH.
  std::filesystem::path library;

  double gpu_memory_fraction = 0.9;
  bool allow_growth = false;
  bool xla = false;
};

struct TensorRtOptions {
  std::string provider;  ///< "tensorrt" or "tensorrt-rtx". By default the one that is installed.
  std::string python = "python3";              ///< It has the package.
  std::vector<std::filesystem::path> plugins;  ///< Libraries to load first.
};

struct RuntimeOptions {
  /// ONNX Runtime's shared library, or its folder. By default the one that the variable
  /// GRAFTWORK_ONNXRUNTIME_LIB names, else the one that the system's loader finds.
  std::filesystem::path library;

  /// In order of preference, such as "cuda" or "CUDAExecutionProvider". The CPU takes what is left.
  std::vector<std::string> providers;

  unsigned threads = 0;  ///< 0 leaves it to the runtime, within a container's quota.

  TensorFlowOptions tensorflow;  ///< For a model of that dialect.

  /// Called before each run of a whole model. Throwing from it cancels the work.
  std::function<void()> before_run;

  std::filesystem::path provider_library;               ///< A provider that is a plugin.
  std::map<std::string, std::string> provider_options;  ///< For the first provider.
  std::map<std::string, std::string> session_entries;   ///< Such as "ep.context_enable".

  TensorRtOptions tensorrt;  ///< For a native engine.
};

struct RuntimeInfo {
  std::string name;
  std::string version;
  std::vector<std::string> providers;  ///< The full names of those asked for.

  bool is_cpu_only() const;
};

/// Loads the library, which stays loaded. Throws `NotFound` if it or a provider is missing.
RuntimeInfo load_runtime(const RuntimeOptions& options);

struct RunResult {
  /// A sequence comes as "name/0", "name/1" and so on; a map as its keys and its values.
  Sample outputs;
  double seconds = 0;
};

}  // namespace graftwork
