#pragma once

#include <string>

namespace graftwork::tf {

struct SessionSettings {
  double gpu_memory_fraction = 0;
  bool allow_growth = false;
  bool xla = false;
  unsigned threads = 0;  ///< 0 leaves it to TensorFlow.
};

/// A ConfigProto. It lets a node run elsewhere if its device is missing.
std::string session_config(const SessionSettings& settings);

}  // namespace graftwork::tf
