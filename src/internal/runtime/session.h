#pragma once

#include <filesystem>
#include <memory>
#include <variant>

#include "graftwork/runtime/options.h"
#include "internal/formats/onnx/message.h"

namespace graftwork {

/// A model in memory, or the path of a model file.
using SessionModel = std::variant<OnnxMessage, std::filesystem::path>;

/// A model loaded into ONNX Runtime, which holds all of its weights in memory.
class Session {
 public:
  /// With `optimize`, the session has the runtime's default settings. Throws `Unsupported` if the
  /// runtime has no kernel for a node.
  Session(const SessionModel& model, const RuntimeOptions& options, bool optimize);
  ~Session();
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;

  RunResult run(const Sample& inputs) const;

 private:
  struct State;

  std::unique_ptr<State> state_;
};

/// Whether a session failed because the model's IR version or opset is newer than the runtime.
bool refuses_version(const Error& error);

}  // namespace graftwork
