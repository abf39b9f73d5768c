#include "internal/base/helper_process.h"

#include <limits>

#include "helpers.h"

namespace graftwork::test {
namespace {

Error blame_script(const std::string& deed) { return {ErrorCode::Io, "the script " + deed}; }

Message ask_python(const std::string& script, const Message& request = {}) {
  HelperProcess process("python3", "import os, graftwork_channel as channel\n" + script, {});
  return process.talk(blame_script, [&](const Channel& channel) {
    channel.send(request);
    return receive_reply(channel);
  });
}

TEST(HelperProcess, EveryFormOfAMessageSurvivesPython) {
  Message message = {
      nullptr, true, false, 0.5, 0.1, -std::numeric_limits<double>::infinity(), "caf\xC3\xA9 \xFF"};
  for (int bits = 0; bits < 63; ++bits) {
    message.insert(message.end(), {int64_t{1} << bits, -(int64_t{1} << bits) - 1});
  }
  for (const size_t size : {0, 15, 16, 31, 32, 256, 65536}) {
    Message map = Message::object();
    while (map.size() < size) {
      map.emplace(std::to_string(map.size()), 1);
    }
    message.insert(message.end(), {map, std::string(size, 'x'), std::vector<int>(size)});
  }
  EXPECT_TRUE(ask_python("channel.send(channel.receive())", message) == message);
}

TEST(HelperProcess, FailuresEndsAndGarbageAreErrors) {
  EXPECT_ERROR(ask_python("channel.send_failure('NotFound', 'two\\nlines', 'a.py', 'line 1')"),
               "a.py: line 1: two lines");
  EXPECT_ERROR(ask_python("os._exit(3)"), "the script exited with status 3");
  for (const std::string garbage :
       {"os.write(3, b'not a length')", "channel.send_bytes(b'\\xc1')",
        "channel.send_bytes(b'\\x91' * 10**6)", "channel.send({'error': 1})"}) {
    EXPECT_ERROR(ask_python(garbage + "\nimport time; time.sleep(600)"),
                 "the script sent a garbled message");
  }
}

}  // namespace
}  // namespace graftwork::test
