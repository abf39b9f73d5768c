#pragma once

#include <onnxruntime_c_api.h>

#include <memory>

#include "internal/runtime/session.h"

namespace graftwork::ort {

template <typename T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

/// One loaded build of ONNX Runtime. It is never unloaded: its threads may outlive any caller.
struct Library {
  const OrtApiBase* base = nullptr;
  const OrtApi* api = nullptr;
  OrtEnv* environment = nullptr;
  OrtAllocator* allocator = nullptr;
  std::string version;

  /// Thread-safe, and quick after the first time.
  static const Library& load(const RuntimeOptions& options);

  /// Throws the error that a call returned, if it did.
  void check(OrtStatus* status) const;

  /// The full names of those asked for. Throws, saying what to install, if one is missing.
  std::vector<std::string> resolve_providers(const RuntimeOptions& options) const;

  void add_providers(OrtSessionOptions* session, const RuntimeOptions& options) const;
};

}  // namespace graftwork::ort
