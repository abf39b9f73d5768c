#pragma once

#include <memory>

#include "graftwork/runtime/options.h"
#include "internal/formats/onnx/message.h"

namespace graftwork {

/// A model loaded into ONNX Runtime, which holds all of its weights in memory.
class Session {
 public:
  /// Throws `Unsupported` if the runtime has no kernel for a node.
  Session(const OnnxMessage& model, const RuntimeOptions& options, bool optimize);
  ~Session();
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;

  RunResult run(const Sample& inputs) const;

 private:
  struct State;

  std::unique_ptr<State> state_;
};

}  // namespace graftwork
