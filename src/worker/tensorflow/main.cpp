// Runs one graph on TensorFlow for the library. They say this to each other:
//
//   worker:  TensorFlow's version
//   library: the bytes of a ConfigProto and of a GraphDef; the worker replies
//   library: {"feeds": [{"name", "type", "shape"}], "fetches", "targets"}, then each feed's bytes
//   worker:  the seconds taken, then {"type", "shape"} and the bytes of each fetch; and so on
//
// A type is TensorFlow's number for it, and the bytes are as `Tensor` has them.

#include <chrono>
#include <cstdlib>
#include <cstring>
#include <span>

#include "worker/library_channel.h"
#include "worker/tensorflow/api.h"

namespace graftwork::worker {
namespace {

using Handle = TensorFlowApi::Handle;
using Output = TensorFlowApi::Output;

constexpr int kStringType = 7;

class Worker {
 public:
  explicit Worker(const std::string& library) : api_(library) {
    kLibrary.send(api_.call<const char*>("TF_Version"));
    const std::string config = kLibrary.receive_bytes();
    import_graph(kLibrary.receive_bytes());
    Handle options = api_.call("TF_NewSessionOptions");
    api_.checked<void>("TF_SetConfig", options, config.data(), config.size());
    session_ = api_.checked("TF_NewSession", graph_, options);
    kLibrary.send({});
  }

  void serve_one_run() {
    const Message request = kLibrary.receive();
    const std::vector<std::string> fetched = request.at("fetches");
    std::vector<std::string> fed;
    std::vector<Handle> inputs;
    for (const Message& feed : request.at("feeds")) {
      fed.push_back(feed.at("name"));
      inputs.push_back(receive_tensor(feed.at("type"), feed.at("shape")));
    }
    std::vector<Handle> outputs(fetched.size());
    try {
      kLibrary.send(run(fed, inputs, fetched, outputs, request.at("targets")));
    } catch (const std::runtime_error& error) {
      kLibrary.send_failure({.cause = error.what()});
      outputs.clear();
    }
    for (Handle output : outputs) {
      send_tensor(output);
      api_.call<void>("TF_DeleteTensor", output);
    }
    for (Handle input : inputs) {
      api_.call<void>("TF_DeleteTensor", input);
    }
  }

 private:
  void import_graph(const std::string& bytes) {
    graph_ = api_.call("TF_NewGraph");
    Handle buffer = api_.call("TF_NewBufferFromString", bytes.data(), bytes.size());
    api_.checked<void>("TF_GraphImportGraphDef", graph_, buffer,
                       api_.call("TF_NewImportGraphDefOptions"));
    api_.call<void>("TF_DeleteBuffer", buffer);
  }

  Handle find_node(const std::string& name) const {
    Handle operation = api_.call("TF_GraphOperationByName", graph_, name.c_str());
    if (operation == nullptr) {
      throw std::runtime_error("the graph has no node '" + name + "'");
    }
    return operation;
  }

  std::vector<Output> find_tensors(const std::vector<std::string>& names) const {
    std::vector<Output> tensors;
    for (const std::string& name : names) {
      const size_t colon = name.rfind(':');
      tensors.push_back({find_node(name.substr(0, colon)),
                         colon == std::string::npos ? 0 : std::stoi(name.substr(colon + 1))});
    }
    return tensors;
  }

  /// Returns the seconds taken.
  double run(const std::vector<std::string>& fed, const std::vector<Handle>& inputs,
             const std::vector<std::string>& fetched, std::vector<Handle>& outputs,
             const std::vector<std::string>& targets) const {
    const std::vector<Output> feeds = find_tensors(fed);
    const std::vector<Output> fetches = find_tensors(fetched);
    std::vector<Handle> nodes;
    for (const std::string& name : targets) {
      nodes.push_back(find_node(name));
    }
    const auto start = std::chrono::steady_clock::now();
    api_.checked<void>("TF_SessionRun", session_, Handle(), feeds.data(), inputs.data(),
                       static_cast<int>(feeds.size()), fetches.data(), outputs.data(),
                       static_cast<int>(fetches.size()), nodes.data(),
                       static_cast<int>(nodes.size()), Handle());
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }

  std::span<char> data_of(Handle tensor) const {
    return {api_.call<char*>("TF_TensorData", tensor),
            api_.call<size_t>("TF_TensorByteSize", tensor)};
  }

  Handle receive_tensor(int type, const std::vector<int64_t>& shape) const {
    const std::string bytes = kLibrary.receive_bytes();
    std::vector<std::string_view> strings;
    for (std::string_view rest = bytes; type == kStringType && !rest.empty();) {
      uint32_t length = 0;
      std::memcpy(&length, rest.data(), sizeof(length));
      strings.push_back(rest.substr(sizeof(length), length));
      rest.remove_prefix(sizeof(length) + length);
    }
    Handle tensor = api_.call(
        "TF_AllocateTensor", type, shape.data(), static_cast<int>(shape.size()),
        type == kStringType ? strings.size() * TensorFlowApi::kStringBytes : bytes.size());
    const std::span<char> data = data_of(tensor);
    bytes.copy(data.data(), type == kStringType ? 0 : bytes.size());
    for (size_t index = 0; index < strings.size(); ++index) {
      char* const element = &data[index * TensorFlowApi::kStringBytes];
      api_.call<void>("TF_StringInit", element);
      api_.call<void>("TF_StringCopy", element, std::to_address(strings[index].begin()),
                      strings[index].size());
    }
    return tensor;
  }

  void send_tensor(Handle tensor) const {
    const int type = api_.call<int>("TF_TensorType", tensor);
    std::vector<int64_t> shape(api_.call<int>("TF_NumDims", tensor));
    for (int axis = 0; axis < std::ssize(shape); ++axis) {
      shape[axis] = api_.call<int64_t>("TF_Dim", tensor, axis);
    }
    kLibrary.send({{"type", type}, {"shape", shape}});
    const std::span<char> data = data_of(tensor);
    if (type != kStringType) {
      kLibrary.send_bytes({data.data(), data.size()});
      return;
    }
    std::string bytes;
    for (int64_t index = 0; index < api_.call<int64_t>("TF_TensorElementCount", tensor); ++index) {
      const char* const element = &data[index * TensorFlowApi::kStringBytes];
      const auto length = static_cast<uint32_t>(api_.call<size_t>("TF_StringGetSize", element));
      bytes.append(reinterpret_cast<const char*>(&length), sizeof(length));
      bytes.append(api_.call<const char*>("TF_StringGetDataPointer", element), length);
    }
    kLibrary.send_bytes(bytes);
  }

  TensorFlowApi api_;
  Handle graph_ = nullptr;
  Handle session_ = nullptr;
};

/// TensorFlow logs some lines whatever its level, and its errors come back from the calls anyway.
void silence_log_unless_asked() {
  if (std::getenv("TF_CPP_MIN_LOG_LEVEL") == nullptr) {
    silence_errors();
  }
}

}  // namespace
}  // namespace graftwork::worker

int main(int argc, char** argv) try {
  using namespace graftwork::worker;
  if (argc != 2) {
    return 2;
  }
  try {
    silence_log_unless_asked();
    for (Worker worker(argv[1]);;) {
      worker.serve_one_run();
    }
  } catch (const std::exception& error) {
    kLibrary.send_failure({.cause = error.what()});
  }
  std::_Exit(1);
} catch (...) {
  std::_Exit(1);
}
