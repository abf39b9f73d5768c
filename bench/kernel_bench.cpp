// The kernels beside memcpy, on one thread, between two buffers that are far larger than the cache.

#include <benchmark/benchmark.h>
#include <fmt/format.h>

#include <cstring>
#include <functional>

#include "internal/base/scratch.h"
#include "internal/kernels/bitmask.h"
#include "internal/kernels/random.h"
#include "internal/kernels/two_four.h"

namespace {

using namespace graftwork;

// About 288 MiB, and a whole number of blocks for each stride below.
constexpr size_t kBufferBytes = size_t{9} * 4096 * 16 * 512;

constexpr size_t kPieceBytes = size_t{512} << 10;
constexpr size_t kTileElements = 65536;

// Gives each group of four exactly two set bits, if it had at most two.
constexpr std::string_view kTwoOfFour = "\xC\x5\xA\x3\xC\x5\x6\x7\xC\x9\xA\xB\xC\xD\xE\xF";

struct Buffers {
  Bytes in;
  Bytes sparse;
  Bytes mask;
  Bytes out;
};

void add(
    const std::string& name, const std::function<void()>& action,
    const std::function<void()>& prepare = [] {}) {
  const auto run = [action, prepare](benchmark::State& state) {
    prepare();
    for ([[maybe_unused]] auto iteration : state) {
      action();
      benchmark::ClobberMemory();
    }
    state.SetBytesProcessed(state.iterations() * static_cast<int64_t>(kBufferBytes));
  };
  benchmark::RegisterBenchmark(name, run)->MinTime(0.1)->UseRealTime();
}

/// Tile by tile, as the sparse formats call the kernels. Speeds count dense bytes.
void add_bitmask_kernels(size_t width, const Buffers& buffers) {
  const auto for_each_tile = [=](const auto& visit) {
    const size_t size = kTileElements * width;
    for (size_t at = 0; at < kBufferBytes; at += size) {
      visit(buffers.sparse.subspan(at, size), buffers.out.subspan(at / 2, size / 2),
            buffers.mask.subspan(at / width / 8, kTileElements / 8), buffers.out.subspan(at, size));
    }
  };
  const auto compress = [=](ConstBytes dense, Bytes values, Bytes mask, Bytes /*out*/) {
    kernels::mask_and_compact({width}, bytes_of(kTwoOfFour), dense, mask, values);
  };
  const auto count = [=](ConstBytes dense, Bytes /*values*/, Bytes /*mask*/, Bytes /*out*/) {
    const Bytes mask = buffers.mask.first(kTileElements / 8);  // Counting keeps no mask.
    kernels::mask_nonzeros({width}, dense, mask);
    benchmark::DoNotOptimize(kernels::count_bits(mask));
  };
  const auto decompress = [=](ConstBytes dense, Bytes /*values*/, Bytes mask, Bytes out) {
    const size_t first = (dense.data() - buffers.sparse.data()) / 2;
    kernels::expand(width, buffers.in.subspan(first, kernels::count_bits(mask) * width), mask, out);
  };
  const auto prepare = [=] {
    kernels::prune_two_four({width}, 1, buffers.in, buffers.sparse);
    for_each_tile(compress);
  };
  add(fmt::format("compress 2:4, {}-bit", 8 * width), [=] { for_each_tile(compress); }, prepare);
  add(
      fmt::format("count, then compress, {}-bit", 8 * width),
      [=] {
        for_each_tile(count);
        for_each_tile(compress);
      },
      prepare);
  add(fmt::format("decompress, {}-bit", 8 * width), [=] { for_each_tile(decompress); }, prepare);
}

}  // namespace

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  const Scratch in(kBufferBytes);
  const Scratch out(kBufferBytes);
  kernels::fill_random_bits(1, in.bytes());

  add("memcpy", [&] { std::memcpy(out.bytes().data(), in.bytes().data(), kBufferBytes); });
  // At this size libc writes past the cache, which a kernel must not do: the writer reads its
  // output next. In pieces, memcpy stores as the kernels do.
  add("memcpy, in 512 KiB pieces", [&] {
    for (size_t at = 0; at < kBufferBytes; at += kPieceBytes) {
      copy_overlap(in.bytes().subspan(at, kPieceBytes), at, out.bytes(), 0);
    }
  });
  for (const size_t bytes : {2, 4}) {
    for (const size_t stride : {1, 9, 4096}) {
      add(fmt::format("prune, {}-bit, stride {}", 8 * bytes, stride), [&, bytes, stride] {
        kernels::prune_two_four({bytes}, stride, in.bytes(), out.bytes());
      });
    }
    add(fmt::format("check 2:4, {}-bit", 8 * bytes),
        [&, bytes] { benchmark::DoNotOptimize(kernels::is_two_four({bytes}, 1, in.bytes())); });
  }
  const Scratch sparse(kBufferBytes);
  const Scratch mask(kBufferBytes / 8);
  for (const size_t bytes : {1, 2, 4}) {
    add_bitmask_kernels(bytes, {in.bytes(), sparse.bytes(), mask.bytes(), out.bytes()});
  }
  benchmark::RunSpecifiedBenchmarks();
  return 0;
}
