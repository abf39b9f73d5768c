#include "runtime/library.h"

#include <dlfcn.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <mutex>

#include "graftwork/base/text.h"

namespace graftwork {
namespace ort {
namespace fs = std::filesystem;
namespace {

// The oldest interface that has all we call, so that a user's older build works too.
constexpr uint32_t kApiVersion = 18;

constexpr const char* kVariable = "GRAFTWORK_ONNXRUNTIME_LIB";
constexpr std::string_view kFileName = "libonnxruntime.so";
constexpr std::string_view kProviderSuffix = "ExecutionProvider";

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

/// Errors come back from the calls, and warnings concern the runtime's own optimizer.
void ignore_log(void* /*context*/, OrtLoggingLevel /*level*/, const char* /*category*/,
                const char* /*id*/, const char* /*place*/, const char* /*message*/) {}

Library open_library(const std::string& path) {
  const auto missing = [](const std::string& cause) {
    return Error(ErrorCode::NotFound,
                 fmt::format("cannot load ONNX Runtime: {}; name a {} with --onnxruntime-lib or {}",
                             cause, kFileName, kVariable));
  };
  void* const handle = ::dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL);
  if (handle == nullptr) {
    throw missing(::dlerror());
  }
  const auto get_base =
      reinterpret_cast<decltype(&OrtGetApiBase)>(::dlsym(handle, "OrtGetApiBase"));
  if (get_base == nullptr) {
    throw missing(fmt::format("'{}' is another library", path));
  }
  Library library = {.api = get_base()->GetApi(kApiVersion),
                     .version = get_base()->GetVersionString()};
  if (library.api == nullptr) {
    throw missing(
        fmt::format("'{}' is version {}, before 1.{}", path, library.version, kApiVersion));
  }
  library.check(library.api->CreateEnvWithCustomLogger(ignore_log, nullptr, ORT_LOGGING_LEVEL_FATAL,
                                                       "graftwork", &library.environment));
  library.check(library.api->DisableTelemetryEvents(library.environment));
  library.check(library.api->GetAllocatorWithDefaultOptions(&library.allocator));
  return library;
}

std::vector<std::string> resolve_providers(const Library& library, const RuntimeOptions& options) {
  char** names = nullptr;
  int count = 0;
  library.check(library.api->GetAvailableProviders(&names, &count));
  const std::vector<std::string> available(names, names + count);
  library.check(library.api->ReleaseAvailableProviders(names, count));

  std::vector<std::string> chosen;
  for (const std::string& asked : options.providers) {
    const auto found = std::ranges::find_if(available, [&](const std::string& name) {
      return lower_case(name) == lower_case(asked) ||
             lower_case(name) == lower_case(asked + std::string(kProviderSuffix));
    });
    if (found == available.end()) {
      throw Error(
          ErrorCode::NotFound,
          fmt::format("ONNX Runtime {} has no provider '{}', only {}; name a build that has "
                      "it with --onnxruntime-lib",
                      library.version, asked, fmt::join(available, ", ")));
    }
    chosen.push_back(*found);
  }
  return chosen;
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
  if (status == nullptr) {
    return;
  }
  const Owned<OrtStatus> owner(status, api->ReleaseStatus);
  const bool lacks_kernel = api->GetErrorCode(status) == ORT_NOT_IMPLEMENTED;
  throw Error(lacks_kernel ? ErrorCode::Unsupported : ErrorCode::InvalidInput,
              "ONNX Runtime says: " + single_line(api->GetErrorMessage(status)));
}

void Library::add_providers(OrtSessionOptions* session, const RuntimeOptions& options) const {
  for (std::string name : resolve_providers(*this, options)) {
    name.resize(name.rfind(kProviderSuffix));
    if (name == "CPU") {
      return;  // It takes every node, so later ones would get none.
    }
    if (name == "CUDA") {
      OrtCUDAProviderOptionsV2* usual = nullptr;
      check(api->CreateCUDAProviderOptions(&usual));
      const Owned<OrtCUDAProviderOptionsV2> owner(usual, api->ReleaseCUDAProviderOptions);
      check(api->SessionOptionsAppendExecutionProvider_CUDA_V2(session, usual));
    } else if (name == "Tensorrt") {
      OrtTensorRTProviderOptionsV2* usual = nullptr;
      check(api->CreateTensorRTProviderOptions(&usual));
      const Owned<OrtTensorRTProviderOptionsV2> owner(usual, api->ReleaseTensorRTProviderOptions);
      check(api->SessionOptionsAppendExecutionProvider_TensorRT_V2(session, usual));
    } else {
      const std::string key = name == "Xnnpack" ? "XNNPACK" : name;
      check(api->SessionOptionsAppendExecutionProvider(session, key.c_str(), nullptr, nullptr, 0));
    }
  }
}

}  // namespace ort

bool RuntimeInfo::is_cpu_only() const { return providers.front() == "CPUExecutionProvider"; }

RuntimeInfo load_runtime(const RuntimeOptions& options) {
  const ort::Library& library = ort::Library::load(options);
  RuntimeInfo info = {"ONNX Runtime", library.version, ort::resolve_providers(library, options)};
  if (info.providers.empty()) {
    info.providers = {"CPUExecutionProvider"};
  }
  return info;
}

}  // namespace graftwork
