#include "internal/base/helper_process.h"

#include "internal/base/text.h"

namespace graftwork {
namespace {

constexpr const char* kChannelModule =
#include "base/graftwork_channel.py.inc"
    ;

}  // namespace

HelperProcess::HelperProcess(const std::string& python, std::string_view script,
                             std::vector<std::string> variables)
    : HelperProcess({python, "-c", kChannelModule}, std::move(variables)) {
  Channel(child_.socket()).send_bytes(script);
}

std::string HelperProcess::end_for_garbage() {
  child_.kill();
  return "sent a garbled message";
}

Message receive_reply(const Channel& channel, const std::string& file) {
  Message reply = channel.receive();
  if (reply.contains("error")) {
    const HelperFailure failure = reply.at("error");
    throw Error(failure.code, single_line(failure.cause), failure.file, failure.subject)
        .located(file);
  }
  return reply;
}

}  // namespace graftwork
