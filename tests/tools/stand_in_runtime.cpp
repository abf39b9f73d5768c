// Is loaded in place of ONNX Runtime. As it loads, it notes the variable that a real one reads.

#include <cstdlib>
#include <fstream>

namespace {

[[gnu::constructor]] void note_the_variable() {
  if (std::getenv("STAND_IN_CRASHES") != nullptr) {
    std::abort();
  }
  const char* const value = std::getenv("ORT_DISABLE_TELEMETRY");
  std::ofstream("telemetry.log", std::ios::app) << (value != nullptr ? value : "unset") << '\n';
}

}  // namespace
