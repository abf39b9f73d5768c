#pragma once

#include <dlfcn.h>

#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <string>

namespace graftwork::worker {

/// The part of TensorFlow's C API that the worker calls, so that building needs no TensorFlow.
/// Each of its objects is a pointer to nothing that we look into.
class TensorFlowApi {
 public:
  using Handle = void*;

  struct Output {
    Handle operation = nullptr;
    int index = 0;
  };

  /// The bytes of one element of a tensor of strings.
  static constexpr size_t kStringBytes = 24;

  explicit TensorFlowApi(const std::string& path)
      : library_(::dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)) {
    if (library_ == nullptr) {
      throw std::runtime_error(::dlerror());
    }
    function<void>("TF_SessionRun");
    function<void>("TF_StringInit");
  }

  /// The arguments must have exactly the types of the function's parameters.
  template <typename Result = Handle, typename... Arguments>
  Result call(const char* name, Arguments... arguments) const {
    return function<Result, Arguments...>(name)(arguments...);
  }

  /// For a function whose last parameter is a status. Throws what that says.
  template <typename Result = Handle, typename... Arguments>
  Result checked(const char* name, Arguments... arguments) const {
    Handle status = call("TF_NewStatus");
    if constexpr (std::is_void_v<Result>) {
      call<void>(name, arguments..., status);
      check(status);
    } else {
      const auto result = call<Result>(name, arguments..., status);
      check(status);
      return result;
    }
  }

 private:
  template <typename Result, typename... Arguments>
  auto function(const char* name) const -> Result (*)(Arguments...) {
    void* const address = ::dlsym(library_, name);
    if (address == nullptr) {
      throw std::runtime_error(std::string("it lacks ") + name +
                               ", so it is not libtensorflow_cc or libtensorflow 2.4 or later");
    }
    return reinterpret_cast<Result (*)(Arguments...)>(address);
  }

  void check(Handle status) const {
    const bool has_failed = call<int>("TF_GetCode", status) != 0;
    const std::string message = has_failed ? call<const char*>("TF_Message", status) : "";
    call<void>("TF_DeleteStatus", status);
    if (has_failed) {
      throw std::runtime_error(message);
    }
  }

  void* library_;
};

}  // namespace graftwork::worker
