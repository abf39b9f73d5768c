#include <fmt/format.h>

#include <cstdlib>

#include "runtime/tensorflow_session.h"

namespace graftwork {
namespace fs = std::filesystem;
namespace {

constexpr const char* kTensorFlowVariable = "GRAFTWORK_TENSORFLOW_LIB";

// It imports nothing of TensorFlow's, and nothing from the current folder.
constexpr const char* kFindPackage = R"(
import sys
sys.path[:] = [folder for folder in sys.path if folder]
import importlib.util
found = importlib.util.find_spec("tensorflow")
print(found.origin or "" if found else "", end="")
)";

/// Empty if there is none.
fs::path library_in(const fs::path& folder) {
  std::error_code ignored;
  for (const char* const name :
       {"libtensorflow_cc.so.2", "libtensorflow.so.2", "lib/libtensorflow.so.2"}) {
    if (fs::exists(folder / name, ignored)) {
      return folder / name;
    }
  }
  return {};
}

fs::path library_of_python() {
  for (const char* const python : {"python3", "python"}) {
    try {
      const fs::path package = run_filter({python, "-c", kFindPackage}, "");
      if (!package.empty()) {
        return library_in(package.parent_path());
      }
    } catch (const Error&) {
      continue;  // There is no such Python.
    }
  }
  return {};
}

}  // namespace

fs::path find_tensorflow(const TensorFlowOptions& options) {
  const char* const variable = std::getenv(kTensorFlowVariable);
  const fs::path named =
      options.library.empty() && variable != nullptr ? variable : options.library;
  std::error_code ignored;
  fs::path library = named.empty() ? library_of_python() : named;
  library = fs::is_directory(library, ignored) ? library_in(library) : library;
  if (fs::exists(library, ignored)) {
    return real_path_of(library);  // It finds its other libraries from where it really is.
  }
  if (!named.empty()) {
    throw Error(ErrorCode::NotFound,
                "is not libtensorflow_cc.so.2 or libtensorflow.so.2, or a folder with one", named);
  }
  throw Error(
      ErrorCode::NotFound,
      fmt::format(
          "running a TensorFlow graph needs TensorFlow: run `pip install tensorflow-cpu` "
          "(or tensorflow), or name its library in {}; the option `tensorflow_lib` names it too",
          kTensorFlowVariable));
}

}  // namespace graftwork
