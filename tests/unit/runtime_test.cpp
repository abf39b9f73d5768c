#include <gtest/gtest.h>

#include "graftwork/runtime/options.h"

namespace graftwork {
namespace {

// test_telemetry.py also runs this with a stand-in, as a program that uses the library.
TEST(Runtime, LoadsTheLibraryThatTheEnvironmentNames) {
  EXPECT_EQ(load_runtime({}).name, "ONNX Runtime");
}

}  // namespace
}  // namespace graftwork
