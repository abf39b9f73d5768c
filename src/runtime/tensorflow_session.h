#pragma once

#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "internal/base/helper_process.h"
#include "internal/runtime/session.h"

namespace graftwork {

/// A graph loaded into TensorFlow, in a process of its own. TensorFlow restores the variables
/// itself, so a run owes nothing to our reading of the checkpoint.
class TensorFlowSession {
 public:
  TensorFlowSession(const Model& model, const RuntimeOptions& options);

  const std::string& version() const { return version_; }

  /// Gives the model's outputs. Runs take turns.
  RunResult run(const Sample& inputs) const { return run(inputs, outputs_, {}); }

 private:
  RunResult run(const Sample& inputs, const std::vector<std::string>& outputs,
                const std::vector<std::string>& targets) const;

  mutable std::mutex mutex_;
  mutable HelperProcess worker_;
  std::string version_;
  std::map<std::string, int64_t> input_types_;
  std::vector<std::string> outputs_;
};

/// The library to load. Throws `NotFound`, saying how to get one, if there is none.
std::filesystem::path find_tensorflow(const TensorFlowOptions& options);

}  // namespace graftwork
