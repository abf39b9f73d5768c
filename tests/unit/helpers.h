#pragma once

#include <gtest/gtest.h>
#include <hwy/targets.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <random>
#include <string>
#include <vector>

#include "graftwork/tensor/tensor.h"

namespace graftwork::test {

/// Runs `body` once for each instruction set that is compiled in and that this machine has.
inline void on_each_target(const std::function<void()>& body) {
#ifdef HWY_HEADER_ONLY  // The build for Arm has one, and no library that would choose.
  body();
#else
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    SCOPED_TRACE(hwy::TargetName(target));
    hwy::SetSupportedTargetsForTest(target);
    body();
  }
  hwy::SetSupportedTargetsForTest(0);
#endif
}

/// Random bytes, or bytes rich in zeros, ties, negative zeros and extreme values.
inline std::string random_bytes(std::mt19937& random, size_t size, bool awkward) {
  constexpr std::array<unsigned char, 10> kAwkward = {0, 0, 0, 0, 0, 0x80, 0x80, 0x7F, 0xFF, 1};
  std::string bytes(size, '\0');
  for (char& byte : bytes) {
    byte = static_cast<char>(awkward ? kAwkward[random() % kAwkward.size()] : random());
  }
  return bytes;
}

inline std::string all_bytes(const Tensor& tensor) {
  return tensor.source()->read_string(0, tensor.byte_size());
}

/// A path under which a test may make files. They are removed with it.
class TemporaryFolder {
 public:
  TemporaryFolder() = default;
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_ =
      std::filesystem::temp_directory_path() / ("graftwork-test-" + std::to_string(getpid()));
};

/// The message of the `Error` that `action` throws; empty if it throws none.
inline std::string error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

}  // namespace graftwork::test

#define EXPECT_ERROR(statement, part)                                             \
  {                                                                               \
    const std::string message = graftwork::test::error_of([&] { statement; });    \
    EXPECT_NE(message.find(part), std::string::npos) << "the error: " << message; \
  }
