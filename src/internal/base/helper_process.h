#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "internal/base/channel.h"
#include "internal/base/child_process.h"

namespace graftwork {

/// A worker program or a Python script that the library talks to over a `Channel`. It is killed
/// with this object. For one thread at a time.
class HelperProcess {
 public:
  /// Words the error for what the process did, such as "was killed by signal 11".
  using Blame = std::function<Error(const std::string& deed)>;

  /// As `ChildProcess`.
  HelperProcess(std::vector<std::string> command, std::vector<std::string> variables)
      : child_(std::move(command), std::move(variables), ChildProcess::Socket::OnDescriptor3) {}

  /// Runs the text of a script, which can import graftwork_channel and nothing else of ours.
  HelperProcess(const std::string& python, std::string_view script,
                std::vector<std::string> variables);

  /// Returns `exchange(channel)`. If the process ends or sends garbage meanwhile, it is ended for
  /// good, and this throws what `blame` makes of that.
  template <typename Exchange>
  auto talk(const Blame& blame, const Exchange& exchange) {
    try {
      return guard_messages([&] { return exchange(Channel(child_.socket())); },
                            [&] { return blame(end_for_garbage()); });
    } catch (const ChannelClosed&) {
      throw blame(child_.wait());
    }
  }

  /// Whether `talk` has seen it end.
  bool has_ended() const { return child_.has_ended(); }

 private:
  std::string end_for_garbage();

  ChildProcess child_;
};

/// The helper's next message. If that is a `HelperFailure`, throws it as an `Error`, which is about
/// `file` unless it names another.
Message receive_reply(const Channel& channel, const std::string& file = {});

}  // namespace graftwork
