// Runs one model on ONNX Runtime for the library, which so outlives the runtime's crashes.

#include <poll.h>

#include <cstdlib>
#include <thread>

#include "internal/runtime/session_protocol.h"
#include "worker/library_channel.h"

namespace graftwork::worker {
namespace {

/// A run may be endless, and nobody wants its result once the library has gone.
void end_with_the_library() {
  std::thread([] {
    pollfd channel = {.fd = kHelperDescriptor, .events = POLLRDHUP};
    while (::poll(&channel, 1, -1) <= 0) {
    }
    std::_Exit(0);
  }).detach();
}

/// Returns whether the work was done. If not, the library has been told why.
template <typename Work>
bool attempt(const Work& work) {
  try {
    work();
    return true;
  } catch (const Error& error) {
    kLibrary.send_failure({error.code(), error.cause(), error.file()});
  } catch (const std::bad_alloc&) {
    kLibrary.send_failure({ErrorCode::LimitExceeded, "ONNX Runtime ran out of memory"});
  }
  return false;
}

void serve_runs(const Session& session) {
  for (;;) {
    const Sample inputs = ort::receive_sample(kLibrary);
    RunResult result;
    if (attempt([&] { result = session.run(inputs); })) {
      kLibrary.send(result.seconds);
      ort::send_sample(kLibrary, result.outputs);
    }
  }
}

void serve() {
  const auto [options, optimize] = ort::receive_options(kLibrary);
  kLibrary.send(load_runtime(options));
  const Session session(ort::receive_model(kLibrary), options, optimize);
  kLibrary.send({});
  serve_runs(session);
}

}  // namespace
}  // namespace graftwork::worker

int main() try {
  using namespace graftwork::worker;
  silence_errors();  // They come back from the calls, and a crash's last words name nothing.
  ::dup2(STDERR_FILENO, STDOUT_FILENO);
  end_with_the_library();
  attempt(serve);
  std::_Exit(1);
} catch (...) {
  std::_Exit(1);
}
