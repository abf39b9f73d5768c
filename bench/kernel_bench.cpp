// The kernels beside memcpy, on one thread, between two buffers that are far larger than the cache.

#include <benchmark/benchmark.h>
#include <fmt/format.h>

#include <cstring>
#include <functional>

#include "graftwork/kernels/random.h"
#include "graftwork/kernels/two_four.h"

namespace {

using namespace graftwork;

// About 288 MiB, and a whole number of blocks for each stride below.
constexpr size_t kBufferBytes = size_t{9} * 4096 * 16 * 512;

void add(const std::string& name, const std::function<void()>& action) {
  const auto run = [action](benchmark::State& state) {
    for ([[maybe_unused]] auto iteration : state) {
      action();
      benchmark::ClobberMemory();
    }
    state.SetBytesProcessed(state.iterations() * static_cast<int64_t>(kBufferBytes));
  };
  benchmark::RegisterBenchmark(name, run)->MinTime(0.1)->UseRealTime();
}

}  // namespace

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  const Scratch in(kBufferBytes);
  const Scratch out(kBufferBytes);
  kernels::fill_random_bits(1, in.bytes());

  add("memcpy", [&] { std::memcpy(out.bytes().data(), in.bytes().data(), kBufferBytes); });
  for (const size_t bytes : {2, 4}) {
    for (const size_t stride : {1, 9, 4096}) {
      add(fmt::format("prune, {}-bit, stride {}", 8 * bytes, stride), [&, bytes, stride] {
        kernels::prune_two_four({bytes}, stride, in.bytes(), out.bytes());
      });
    }
    add(fmt::format("check 2:4, {}-bit", 8 * bytes),
        [&, bytes] { benchmark::DoNotOptimize(kernels::is_two_four({bytes}, 1, in.bytes())); });
  }
  benchmark::RunSpecifiedBenchmarks();
  return 0;
}
