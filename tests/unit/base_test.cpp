#include <atomic>
#include <fstream>

#include "helpers.h"
#include "internal/base/name_filter.h"
#include "internal/base/parallel.h"
#include "internal/base/system.h"
#include "internal/base/text.h"

namespace graftwork::test {
namespace {

TEST(Text, PrintableEscapesWhatATerminalWouldObey) {
  EXPECT_EQ(printable("a\x1b[2Jb\n"), "a\\x1b[2Jb\\x0a");
  EXPECT_EQ(printable("größe 重み 🙂"), "größe 重み 🙂");
  EXPECT_EQ(printable("\xC2\x9B \xFF \xE2\x82"), "\\xc2\\x9b \\xff \\xe2\\x82");
}

TEST(Text, AMarkedFileIsDecodedOrRefused) {
  using namespace std::string_literals;
  EXPECT_EQ(decode_text("\xFF\xFEx\0\x3D\xD8\x42\xDE"s), "x🙂");
  EXPECT_EQ(decode_text("\xFE\xFF\0x\xD8\x3D\xDE\x42"s), "x🙂");
  EXPECT_EQ(decode_text("\xEF\xBB\xBFx\xE9"), "x\xE9");
  EXPECT_ERROR(decode_text("\xFF\xFE\x3D\xD8x\0"s), "not valid UTF-16");
  EXPECT_ERROR(to_utf32("\xE9"), "not valid UTF-8");
}

TEST(System, TheLeastQuotaAboveTheProcessCounts) {
  const TemporaryFolder root;
  const auto put = [&](const std::string& name, const std::string& text) {
    std::filesystem::create_directories((root.path() / name).parent_path());
    std::ofstream(root.path() / name) << text;
  };
  const auto quota = [&] { return os::cpu_quota(root.path()); };
  put("proc/self/cgroup", "0::/pod/job\n");
  put("sys/fs/cgroup/pod/job/cpu.max", "max 100000\n");
  EXPECT_EQ(quota(), std::nullopt);
  put("sys/fs/cgroup/pod/cpu.max", "250000 100000\n");
  EXPECT_EQ(quota(), 3U);

  put("proc/self/cgroup", "5:cpuset:/\n4:cpu,cpuacct:/docker/a\n");
  put("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  put("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(quota(), std::nullopt);
  put("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "50000\n");
  EXPECT_EQ(quota(), 1U);
}

TEST(Text, SizesAreBinary) {
  EXPECT_EQ(parse_bytes("0"), 0);
  EXPECT_EQ(parse_bytes("16k"), 16384);
  EXPECT_EQ(parse_bytes("1.5M"), 1572864);
  EXPECT_EQ(parse_bytes("1e3"), 1000);
  for (const char* const text : {"", "K", "-1", "1T", "1KK", "nan", "1e30"}) {
    EXPECT_ERROR(parse_bytes(text), "is not a size");
  }
  EXPECT_EQ(format_bytes(1023), "1023 B");
  EXPECT_EQ(format_bytes(uint64_t{3} << 29), "1.5 GiB");
}

TEST(NamePattern, IsANameAGlobOrARegex) {
  EXPECT_TRUE(NamePattern("a.b[0]").matches("a.b[0]"));
  EXPECT_FALSE(NamePattern("a.b").matches("a.b.weight"));
  EXPECT_TRUE(NamePattern("*.b[?]*").matches("x/a.b[0].weight"));
  EXPECT_FALSE(NamePattern("*.b").matches("a.b.weight"));
  EXPECT_FALSE(NamePattern("a.*").matches("axb"));
  EXPECT_TRUE(NamePattern("größe*").matches("größe.1"));
  EXPECT_TRUE(NamePattern("re:layer\\.[0-3]").matches("layer.2.weight"));
  EXPECT_FALSE(NamePattern("re:weight").matches("layer.weight"));
  EXPECT_ERROR(NamePattern("re:("), "pattern 're:('");
}

TEST(NameFilter, ExcludeWinsAndUselessPatternsAreKnown) {
  NameFilter filter({"a*", "typo"}, {"ab"});
  EXPECT_TRUE(filter.selects("aa"));
  EXPECT_FALSE(filter.selects("ab"));
  EXPECT_FALSE(filter.selects("b"));
  EXPECT_EQ(filter.unmatched_patterns(), std::vector<std::string>{"typo"});
}

TEST(ParallelFor, RunsEachTaskOnceAndRethrows) {
  std::vector<std::atomic<int>> runs(1000);
  parallel_for(runs.size(), {.threads = 4}, [&](uint64_t index) { ++runs[index]; });
  EXPECT_EQ(std::count(runs.begin(), runs.end(), 1), 1000);

  const auto fail = [](uint64_t index) {
    if (index == 5) {
      throw Error(ErrorCode::Io, "five");
    }
  };
  EXPECT_ERROR(parallel_for(UINT64_MAX, {.threads = 4}, fail), "five");
}

}  // namespace
}  // namespace graftwork::test
