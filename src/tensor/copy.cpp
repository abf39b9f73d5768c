#include <algorithm>

#include "graftwork/tensor/source.h"
#include "internal/base/checked.h"
#include "internal/base/scratch.h"
#include "internal/tensor/file_source.h"

namespace graftwork {
namespace {

// Small enough to stay in a core's cache from the read to the write. Chunks are aligned in the
// output, whatever tensors they cut through, which lets the kernel use large pages for the file.
constexpr uint64_t kChunkBytes = uint64_t{512} << 10;

// Threads that fill one fresh page wait for each other while the kernel clears it.
constexpr uint64_t kHugePageBytes = uint64_t{2} << 20;

// Scattered ranges go in large chunks, which all threads' buffers share this many bytes for.
constexpr uint64_t kLargeChunksBytes = uint64_t{48} << 20;
constexpr uint64_t kLargestChunk = uint64_t{24} << 20;

/// A range of the file that is copied in chunks of one size, counted from `origin`.
struct Stretch {
  ScatteredRange range;
  uint64_t origin = 0;
  uint64_t chunk_bytes = 0;
};

std::vector<Stretch> plan_stretches(const ByteSource& source, const Execution& execution,
                                    uint64_t plain_chunk) {
  const uint64_t large_chunk =
      std::clamp(kLargeChunksBytes / thread_count(execution), 4 * kChunkBytes, kLargestChunk);
  std::vector<Stretch> stretches;
  uint64_t done = 0;
  const auto add_plain_until = [&](uint64_t end) {
    if (done < end) {
      stretches.push_back({{done, end}, done / plain_chunk * plain_chunk, plain_chunk});
    }
  };
  for (const ScatteredRange& range : source.scattered_ranges()) {
    add_plain_until(range.begin);
    stretches.push_back({range, range.begin, range.read_size(large_chunk)});
    done = range.end;
  }
  add_plain_until(source.size());
  return stretches;
}

/// Calls `copy(offset, size)` for each chunk, on all threads.
void for_each_chunk(const ByteSource& source, const Execution& execution, uint64_t plain_chunk,
                    const std::function<void(uint64_t, uint64_t)>& copy) {
  const std::vector<Stretch> stretches = plan_stretches(source, execution, plain_chunk);
  std::vector<uint64_t> chunk_counts;
  for (const Stretch& stretch : stretches) {
    chunk_counts.push_back(divide_up(stretch.range.end - stretch.origin, stretch.chunk_bytes));
  }
  parallel_for_each_part(chunk_counts, execution, [&](size_t index, uint64_t chunk) {
    const auto& [range, origin, chunk_bytes] = stretches[index];
    const uint64_t begin = std::max(range.begin, origin + chunk * chunk_bytes);
    const uint64_t end = std::min(range.end, origin + (chunk + 1) * chunk_bytes);
    copy(begin, end - begin);
  });
}

}  // namespace

void copy_to_file(const ByteSource& source, OutputFile& file, const Execution& execution,
                  ProgressMeter& meter) {
  file.reserve(source.size());
  for_each_chunk(source, execution, kChunkBytes, [&](uint64_t offset, uint64_t size) {
    const Scratch buffer(size);
    source.read(offset, buffer.bytes());
    file.write(offset, buffer.bytes());
    meter.advance(size);
  });
}

void copy_to_memory(std::span<const SourcePtr> sources, std::span<const Bytes> buffers,
                    const Execution& execution) {
  uint64_t total = 0;
  for (size_t index = 0; index < sources.size(); ++index) {
    if (index >= buffers.size() || buffers[index].size() != sources[index]->size()) {
      throw Error(ErrorCode::InvalidArgument, "a buffer is not of its tensor's size");
    }
    total += buffers[index].size();
  }
  ProgressMeter meter(execution, "reading", total);
  for (size_t index = 0; index < sources.size(); ++index) {
    for_each_chunk(*sources[index], execution, kHugePageBytes, [&](uint64_t offset, uint64_t size) {
      sources[index]->read(offset, buffers[index].subspan(offset, size));
      meter.advance(size);
    });
  }
}

}  // namespace graftwork
