#include "internal/runtime/session.h"

#include <chrono>

#include "internal/base/foreign_call.h"
#include "internal/base/parallel.h"
#include "runtime/onnxruntime/values.h"

namespace graftwork {
namespace {

using ort::Library;
using ort::Owned;

Owned<OrtSessionOptions> make_options(const Library& library, const RuntimeOptions& options,
                                      bool optimize) {
  const OrtApi& api = *library.api;
  OrtSessionOptions* made = nullptr;
  library.check(api.CreateSessionOptions(&made));
  Owned<OrtSessionOptions> owner(made, api.ReleaseSessionOptions);
  library.check(
      api.SetIntraOpNumThreads(made, static_cast<int>(runtime_thread_count(options.threads))));
  if (!optimize) {
    // Such a session runs once or twice. An arena would keep its largest tensors' memory.
    library.check(api.SetSessionGraphOptimizationLevel(made, ORT_DISABLE_ALL));
    library.check(api.DisableCpuMemArena(made));
    library.check(api.DisableMemPattern(made));
    library.check(api.AddSessionConfigEntry(made, "session.disable_prepacking", "1"));
    library.check(api.AddSessionConfigEntry(made, "session.intra_op.allow_spinning", "0"));
  }
  // TensorRT's provider reads these as it is added.
  for (const auto& [key, value] : options.session_entries) {
    library.check(api.AddSessionConfigEntry(made, key.c_str(), value.c_str()));
  }
  library.add_providers(made, options);
  return owner;
}

OrtSession* load_message(const Library& library, const OnnxMessage& model,
                         OrtSessionOptions* settings) {
  // The runtime copies these while it loads the model, and does not write to them.
  std::vector<SourcePtr> contents;
  std::vector<const char*> locations;
  std::vector<char*> buffers;
  std::vector<size_t> sizes;
  for (const auto& [location, bytes] : model.data_files) {
    contents.push_back(bytes->resident_bytes().empty()
                           ? memory_source(bytes->read_string(0, bytes->size()))
                           : bytes);
    const std::byte* const first = contents.back()->resident_bytes().data();
    locations.push_back(location.c_str());
    buffers.push_back(const_cast<char*>(reinterpret_cast<const char*>(first)));
    sizes.push_back(bytes->size());
  }
  if (!contents.empty()) {
    library.check(library.api->AddExternalInitializersFromFilesInMemory(
        settings, locations.data(), buffers.data(), sizes.data(), contents.size()));
  }
  OrtSession* session = nullptr;
  library.check(library.api->CreateSessionFromArray(library.environment, model.bytes.data(),
                                                    model.bytes.size(), settings, &session));
  return session;
}

}  // namespace

struct Session::State {
  const Library* library;
  Owned<OrtSession> session;
  std::vector<std::string> output_names;
};

Session::Session(const SessionModel& model, const RuntimeOptions& options, bool optimize) {
  const Library& library = Library::load(options);
  const OrtApi& api = *library.api;
  const Owned<OrtSessionOptions> settings = make_options(library, options, optimize);

  const ForeignCall call("ONNX Runtime");
  OrtSession* session = nullptr;
  if (const auto* const message = std::get_if<OnnxMessage>(&model)) {
    session = load_message(library, *message, settings.get());
  } else {
    library.check(api.CreateSession(library.environment,
                                    std::get<std::filesystem::path>(model).c_str(), settings.get(),
                                    &session));
  }
  state_ = std::make_unique<State>(State{&library, {session, api.ReleaseSession}});

  size_t count = 0;
  library.check(api.SessionGetOutputCount(session, &count));
  for (size_t index = 0; index < count; ++index) {
    char* name = nullptr;
    library.check(api.SessionGetOutputName(session, index, library.allocator, &name));
    state_->output_names.emplace_back(name);
    library.check(api.AllocatorFree(library.allocator, name));
  }
}

Session::~Session() = default;

RunResult Session::run(const Sample& inputs) const {
  const Library& library = *state_->library;
  std::vector<Owned<OrtValue>> owners;
  std::vector<const char*> input_names;
  std::vector<const OrtValue*> input_values;
  for (const auto& [name, tensor] : inputs) {
    input_names.push_back(name.c_str());
    input_values.push_back(owners.emplace_back(ort::to_value(library, tensor)).get());
  }
  std::vector<const char*> output_names;
  for (const std::string& name : state_->output_names) {
    output_names.push_back(name.c_str());
  }
  std::vector<OrtValue*> outputs(output_names.size());

  const ForeignCall call("ONNX Runtime");
  const auto start = std::chrono::steady_clock::now();
  library.check(library.api->Run(state_->session.get(), nullptr, input_names.data(),
                                 input_values.data(), inputs.size(), output_names.data(),
                                 outputs.size(), outputs.data()));
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;

  owners.clear();
  for (OrtValue* const output : outputs) {
    owners.emplace_back(output, library.api->ReleaseValue);
  }
  RunResult result = {.seconds = taken.count()};
  for (size_t index = 0; index < outputs.size(); ++index) {
    ort::append_tensors(library, std::move(owners[index]), state_->output_names[index],
                        result.outputs);
  }
  return result;
}

}  // namespace graftwork
