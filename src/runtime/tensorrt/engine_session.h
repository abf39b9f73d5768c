#pragma once

#include <mutex>

#include "internal/runtime/tensorrt.h"

namespace graftwork {

/// A loaded engine, for a model that `engine_as_model` made.
class EngineSession {
 public:
  EngineSession(const Model& engine, const RuntimeOptions& options);

  const RuntimeInfo& runtime() const { return process_.runtime(); }

  /// In the first profile that admits the inputs. Runs take turns.
  RunResult run(const Sample& inputs);

 private:
  size_t choose_profile(const Sample& inputs) const;

  TensorRtProcess process_;
  EnginePorts ports_;
  std::vector<std::string> wanted_outputs_;
  std::mutex mutex_;
};

}  // namespace graftwork
