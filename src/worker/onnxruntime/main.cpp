// Runs one model on ONNX Runtime for the library, which so outlives the runtime's crashes.

#include <poll.h>

#include <cmath>
#include <cstdlib>
#include <thread>

#include "internal/runtime/session_protocol.h"
#include "worker/channel.h"

namespace graftwork::worker {
namespace {

/// A run may be endless, and nobody wants its result once the library has gone.
void end_with_the_library() {
  std::thread([] {
    pollfd channel = {.fd = kChannel, .events = POLLRDHUP};
    while (::poll(&channel, 1, -1) <= 0) {
    }
    std::_Exit(0);
  }).detach();
}

/// Returns whether the work was done. If not, the library has been told why.
template <typename Work>
bool attempt(const ort::Channel& channel, const Work& work) {
  try {
    work();
    return true;
  } catch (const Error& error) {
    channel.send_failure(error);
  } catch (const std::bad_alloc&) {
    channel.send_failure(Error(ErrorCode::LimitExceeded, "ONNX Runtime ran out of memory"));
  }
  return false;
}

void serve_runs(const ort::Channel& channel, const Session& session) {
  for (;;) {
    const Sample inputs = channel.receive_sample();
    RunResult result;
    if (attempt(channel, [&] { result = session.run(inputs); })) {
      channel.send_reply(Packet().put(std::llround(result.seconds * 1e9)));
      channel.send_sample(result.outputs);
    }
  }
}

void serve() {
  const ort::Channel channel = {send, receive};
  attempt(channel, [&] {
    const auto [options, optimize] = channel.receive_options();
    const RuntimeInfo runtime = load_runtime(options);
    channel.send_reply(Packet().put(runtime.name).put(runtime.version).put(runtime.providers));
    const Session session(channel.receive_model(), options, optimize);
    channel.send_reply();
    serve_runs(channel, session);
  });
}

}  // namespace
}  // namespace graftwork::worker

int main() try {
  using namespace graftwork::worker;
  silence_errors();  // They come back from the calls, and a crash's last words name nothing.
  ::dup2(STDERR_FILENO, STDOUT_FILENO);
  end_with_the_library();
  serve();
  std::_Exit(1);
} catch (...) {
  std::_Exit(1);
}
