// libFuzzer's entry points. It passes over flags with two dashes, which are ours:
// fuzz --target=NAME --scratch=DIR --weights=DIR

#include <cstdint>
#include <span>

#include "graftwork/base/error.h"
#include "targets.h"

namespace {

struct Setup {
  graftwork::fuzz::Target target = nullptr;
  graftwork::fuzz::Folders folders;
};

Setup& setup() {
  static Setup chosen;
  return chosen;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, readability-non-const-parameter)
extern "C" int LLVMFuzzerInitialize(int* count, char*** words) {
  std::map<std::string, std::string> flags;
  for (const std::string word : std::span(*words, *count)) {
    flags[word.substr(0, word.find('='))] = word.substr(word.find('=') + 1);
  }
  setup() = {graftwork::fuzz::targets().at(flags.at("--target")),
             {flags.at("--scratch"), flags.at("--weights")}};
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    setup().target({data, data + size}, setup().folders);
  } catch (const graftwork::Error&) {
    return 0;  // A clear refusal is as good as a result.
  }
  return 0;
}
// NOLINTEND(readability-identifier-naming, readability-non-const-parameter)
