// Choosing ONNX Runtime's providers, built in or plugged in.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <mutex>
#include <set>

#include "internal/base/text.h"
#include "runtime/onnxruntime/library.h"

namespace graftwork::ort {
namespace {

constexpr std::string_view kSuffix = "ExecutionProvider";
constexpr uint32_t kFirstVersionWithPlugins = 22;

struct Advice {
  const char* provider;
  const char* text;
};

constexpr std::array<Advice, 4> kAdvice = {{
    {"cuda", "install onnxruntime-gpu"},
    {"tensorrt", "install onnxruntime-gpu and TensorRT"},
    {"nvtensorrtrtx",
     "install onnxruntime-ep-nv-tensorrt-rtx or get such a build; the option `provider_lib` names "
     "that package's library"},
    {"openvino", "install onnxruntime-openvino"},
}};

/// "tensorrt" for "TensorrtExecutionProvider".
std::string short_name(const std::string& name) {
  const std::string lower = lower_case(name);
  return lower == "tensorrt-rtx" ? "nvtensorrtrtx"
                                 : lower.substr(0, lower.rfind(lower_case(kSuffix)));
}

using Devices = std::map<std::string, std::vector<const OrtEpDevice*>>;

/// By provider. A library is registered once, and stays.
Devices plugged_in_devices(const Library& library, const RuntimeOptions& options) {
  if (options.provider_library.empty()) {
    return {};
  }
  if (library.base->GetApi(kFirstVersionWithPlugins) == nullptr) {
    throw Error(ErrorCode::Unsupported,
                fmt::format("ONNX Runtime {} takes no provider's library; that needs 1.22",
                            library.version));
  }
  static std::mutex mutex;
  static std::set<std::pair<const Library*, std::string>> registered;
  const std::string path = std::filesystem::absolute(options.provider_library);
  const std::scoped_lock lock(mutex);
  const OrtApi& api = *library.api;
  if (!registered.contains({&library, path})) {
    library.check(
        api.RegisterExecutionProviderLibrary(library.environment, path.c_str(), path.c_str()));
    registered.emplace(&library, path);
  }
  const OrtEpDevice* const* first = nullptr;
  size_t count = 0;
  library.check(api.GetEpDevices(library.environment, &first, &count));
  Devices devices;
  for (const OrtEpDevice* const device : std::span(first, count)) {
    devices[api.EpDevice_EpName(device)].push_back(device);
  }
  return devices;
}

std::vector<std::string> built_in_providers(const Library& library) {
  char** names = nullptr;
  int count = 0;
  library.check(library.api->GetAvailableProviders(&names, &count));
  std::vector<std::string> available(names, names + count);
  library.check(library.api->ReleaseAvailableProviders(names, count));
  return available;
}

Error missing(const std::string& asked, const Library& library, const RuntimeOptions& options) {
  if (!options.provider_library.empty()) {
    return {ErrorCode::NotFound, fmt::format("offers no device for '{}' on this machine", asked),
            options.provider_library};
  }
  const auto* const advice = std::ranges::find_if(
      kAdvice, [&](const Advice& each) { return short_name(asked) == each.provider; });
  return {
      ErrorCode::NotFound,
      fmt::format("ONNX Runtime {} has no provider '{}', only {}; {}; name ONNX Runtime's library "
                  "with the option `onnxruntime_lib`",
                  library.version, asked, fmt::join(built_in_providers(library), ", "),
                  advice != kAdvice.end() ? advice->text : "get a build that has it")};
}

struct OptionList {
  std::vector<const char*> keys;
  std::vector<const char*> values;
};

void add_built_in(const Library& library, OrtSessionOptions* session, std::string name,
                  const OptionList& list) {
  const OrtApi& api = *library.api;
  const auto& [keys, values] = list;
  name.resize(name.rfind(kSuffix));
  if (name == "CUDA") {
    OrtCUDAProviderOptionsV2* made = nullptr;
    library.check(api.CreateCUDAProviderOptions(&made));
    const Owned<OrtCUDAProviderOptionsV2> owner(made, api.ReleaseCUDAProviderOptions);
    library.check(api.UpdateCUDAProviderOptions(made, keys.data(), values.data(), keys.size()));
    library.check(api.SessionOptionsAppendExecutionProvider_CUDA_V2(session, made));
  } else if (name == "Tensorrt") {
    OrtTensorRTProviderOptionsV2* made = nullptr;
    library.check(api.CreateTensorRTProviderOptions(&made));
    const Owned<OrtTensorRTProviderOptionsV2> owner(made, api.ReleaseTensorRTProviderOptions);
    library.check(api.UpdateTensorRTProviderOptions(made, keys.data(), values.data(), keys.size()));
    library.check(api.SessionOptionsAppendExecutionProvider_TensorRT_V2(session, made));
  } else {
    const std::map<std::string, std::string> spellings = {{"Xnnpack", "XNNPACK"},
                                                          {"NvTensorRTRTX", "NvTensorRtRtx"}};
    const std::string key = spellings.contains(name) ? spellings.at(name) : name;
    library.check(api.SessionOptionsAppendExecutionProvider(session, key.c_str(), keys.data(),
                                                            values.data(), keys.size()));
  }
}

}  // namespace

std::vector<std::string> Library::resolve_providers(const RuntimeOptions& options) const {
  std::vector<std::string> available = built_in_providers(*this);
  for (const auto& [name, devices] : plugged_in_devices(*this, options)) {
    available.push_back(name);
  }
  std::vector<std::string> chosen;
  for (const std::string& asked : options.providers) {
    const auto found = std::ranges::find(available, short_name(asked), short_name);
    if (found == available.end()) {
      throw missing(asked, *this, options);
    }
    chosen.push_back(*found);
  }
  if (!options.provider_options.empty() &&
      (chosen.empty() || short_name(chosen.front()) == "cpu")) {
    throw Error(ErrorCode::InvalidArgument,
                "the CPU provider does not take the option `provider_options`");
  }
  return chosen;
}

void Library::add_providers(OrtSessionOptions* session, const RuntimeOptions& options) const {
  OptionList list;
  for (const auto& [key, value] : options.provider_options) {
    list.keys.push_back(key.c_str());
    list.values.push_back(value.c_str());
  }
  const Devices devices = plugged_in_devices(*this, options);
  const std::vector<std::string> built_in = built_in_providers(*this);
  for (const std::string& name : resolve_providers(options)) {
    if (short_name(name) == "cpu") {
      return;  // It takes every node, so later ones would get none.
    }
    if (std::ranges::count(built_in, name) != 0) {
      add_built_in(*this, session, name, list);
    } else {
      check(api->SessionOptionsAppendExecutionProvider_V2(
          session, environment, devices.at(name).data(), 1, list.keys.data(), list.values.data(),
          list.keys.size()));
    }
    list = {};
  }
}

}  // namespace graftwork::ort
