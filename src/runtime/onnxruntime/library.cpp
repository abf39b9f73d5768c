#include "runtime/onnxruntime/library.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include <cstdlib>
#include <map>
#include <mutex>
#include <utility>

#include "internal/base/text.h"

namespace graftwork {
namespace ort {
namespace fs = std::filesystem;
namespace {

// The oldest interface that has all we call, so that a user's older build works too.
constexpr uint32_t kApiVersion = 18;

constexpr const char* kVariable = "GRAFTWORK_ONNXRUNTIME_LIB";
constexpr std::string_view kFileName = "libonnxruntime.so";

constexpr std::string_view kTooOld =
    "is too old for the model's IR version or opset; name a newer one with the option "
    "`onnxruntime_lib`";

std::string path_to_open(fs::path named) {
  if (const char* const variable = std::getenv(kVariable); named.empty() && variable != nullptr) {
    named = variable;
  }
  if (named.empty()) {
    return std::string(kFileName) + ".1";
  }
  std::error_code not_a_folder;
  for (const fs::directory_entry& entry : fs::directory_iterator(named, not_a_folder)) {
    if (entry.path().filename().string().starts_with(kFileName)) {
      return fs::absolute(entry.path());
    }
  }
  return fs::exists(named, not_a_folder) ? fs::absolute(named) : named;
}

std::string& last_logged_error() {
  thread_local std::string message;
  return message;
}

/// A provider that fails to start gives its reason only here.
void note_log(void* /*context*/, OrtLoggingLevel /*level*/, const char* /*category*/,
              const char* /*id*/, const char* /*place*/, const char* message) {
  last_logged_error() = message;
}

/// A failed assertion starts with a source path, a signature and the condition, which help no user.
std::string without_assertion(std::string message) {
  constexpr std::string_view kEnd = " was false. ";
  const size_t end = message.find(kEnd);
  const size_t path = message.starts_with('/') ? 0 : message.find(" /");
  if (end != std::string::npos && path < end && end + kEnd.size() < message.size()) {
    message.replace(path, end + kEnd.size() - path, path == 0 ? "" : " ");
  }
  return message;
}

Library open_library(const std::string& path) {
  const auto missing = [](const std::string& cause) {
    return Error(ErrorCode::NotFound, fmt::format("cannot load ONNX Runtime: {}; name a {} in {}; "
                                                  "the option `onnxruntime_lib` names one too",
                                                  cause, kFileName, kVariable));
  };
  // Current builds report to their maker as they start, before any call can turn that off.
  ::setenv("ORT_DISABLE_TELEMETRY", "1", /*replace=*/0);
  void* const handle = ::dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL);
  if (handle == nullptr) {
    throw missing(::dlerror());
  }
  const auto get_base =
      reinterpret_cast<decltype(&OrtGetApiBase)>(::dlsym(handle, "OrtGetApiBase"));
  if (get_base == nullptr) {
    throw missing(fmt::format("'{}' is another library", path));
  }
  Library library = {.base = get_base(),
                     .api = get_base()->GetApi(kApiVersion),
                     .version = get_base()->GetVersionString()};
  if (library.api == nullptr) {
    throw missing(
        fmt::format("'{}' is version {}, before 1.{}", path, library.version, kApiVersion));
  }
  library.check(library.api->CreateEnvWithCustomLogger(note_log, nullptr, ORT_LOGGING_LEVEL_ERROR,
                                                       "graftwork", &library.environment));
  library.check(library.api->DisableTelemetryEvents(library.environment));
  library.check(library.api->GetAllocatorWithDefaultOptions(&library.allocator));
  return library;
}

}  // namespace

const Library& Library::load(const RuntimeOptions& options) {
  static std::mutex mutex;
  static std::map<std::string, Library> loaded;
  const std::string path = path_to_open(options.library);
  const std::scoped_lock lock(mutex);
  const auto found = loaded.find(path);
  return (found != loaded.end() ? found : loaded.emplace(path, open_library(path)).first)->second;
}

void Library::check(OrtStatus* status) const {
  const std::string logged = std::exchange(last_logged_error(), {});
  if (status == nullptr) {
    return;
  }
  const std::string message = api->GetErrorMessage(status);
  const bool is_vague = message.ends_with("Failed to load shared library") && !logged.empty();
  const Owned<OrtStatus> owner(status, api->ReleaseStatus);
  const bool lacks_kernel = api->GetErrorCode(status) == ORT_NOT_IMPLEMENTED;
  if (message.find("Unsupported model IR version") != std::string::npos ||
      message.find("is under development") != std::string::npos) {
    throw Error(ErrorCode::InvalidInput, fmt::format("ONNX Runtime {} {}", version, kTooOld));
  }
  const std::string cause =
      "ONNX Runtime says: " + without_assertion(single_line(is_vague ? logged : message));
  throw Error(lacks_kernel ? ErrorCode::Unsupported : ErrorCode::InvalidInput, cause);
}

}  // namespace ort

bool refuses_version(const Error& error) { return error.cause().ends_with(ort::kTooOld); }

bool RuntimeInfo::is_cpu_only() const { return providers.front() == "CPUExecutionProvider"; }

RuntimeInfo load_runtime(const RuntimeOptions& options) {
  const ort::Library& library = ort::Library::load(options);
  RuntimeInfo info = {"ONNX Runtime", library.version, library.resolve_providers(options)};
  if (info.providers.empty()) {
    info.providers = {"CPUExecutionProvider"};
  }
  return info;
}

}  // namespace graftwork
