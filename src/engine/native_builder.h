#pragma once

#include <optional>

#include "graftwork/engine/build.h"
#include "internal/base/output_folder.h"
#include "internal/formats/onnx/linked_copy.h"
#include "internal/runtime/tensorrt.h"

namespace graftwork::engine {

/// A model's files in a folder of their own, for as long as TensorRT reads them.
class StagedModel {
 public:
  StagedModel(const Model& model, const BuildOptions& options);

  std::string path() const { return copy_.path().string(); }

  /// Call it once TensorRT has read the weights.
  void verify_unchanged() const { copy_.verify_links(); }

 private:
  OutputFolder folder_;  ///< It is never committed. If a kill leaves it, the next run removes it.
  LinkedCopy copy_;
};

std::filesystem::path scratch_folder(const BuildOptions& options);

struct ParserFault {
  std::string node;  ///< Its name, which may be empty.
  std::string op;    ///< Empty for a fault of the model's inputs, outputs or constants.
  std::string reason;
};

struct ParsedModel {
  std::vector<ParserFault> faults;
  EnginePorts ports;  ///< If there is no fault.

  std::set<std::string> shape_tensors() const;
};

/// TensorRT's parser and builder. After a crash, the next `parse` starts them again.
class NativeBuilder {
 public:
  /// Throws if TensorRT is missing, or cannot honour the options on this machine.
  explicit NativeBuilder(const BuildOptions& options);

  TensorRtProcess& process() { return *process_; }

  ParsedModel parse(const Model& model);

  /// What was last parsed. The engine is then the process's result.
  void build(const std::vector<Profile>& profiles);

 private:
  void start();
  void load_timing_caches();

  const BuildOptions* options_;
  std::unique_ptr<TensorRtProcess> process_;
  std::optional<StagedModel> staged_;
  std::vector<std::string> targets_;  ///< Compute capabilities, by TensorRT's names.
};

}  // namespace graftwork::engine
