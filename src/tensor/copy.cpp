#include <algorithm>
#include <array>

#include "graftwork/tensor/source.h"
#include "internal/base/checked.h"
#include "internal/base/scratch.h"
#include "internal/tensor/file_source.h"
#include "tensor/piece.h"

namespace graftwork {
namespace {

// Small enough to stay in a core's cache from the read to the write. Chunks are aligned in the
// output, whatever tensors they cut through, which lets the kernel use large pages for the file.
constexpr uint64_t kChunkBytes = uint64_t{512} << 10;

// Two threads that fill one fresh page both have the kernel clear it.
constexpr uint64_t kHugePageBytes = uint64_t{2} << 20;

/// A range of a source that is copied in chunks of one size, but for the first and the last.
struct Stretch {
  size_t source = 0;
  ScatteredRange range;
  uint64_t chunk_bytes = 0;
  uint64_t first_chunk_lacks = 0;
};

/// A source and the position or address that it is copied to, which plain chunks are aligned in.
struct Transfer {
  const ByteSource* source = nullptr;
  uint64_t destination = 0;
};

std::vector<Stretch> plan_stretches(std::span<const Transfer> transfers, const Execution& execution,
                                    uint64_t plain_chunk) {
  const uint64_t large_chunk = large_read_size(execution);
  std::vector<Stretch> stretches;
  for (size_t index = 0; index < transfers.size(); ++index) {
    const Transfer& transfer = transfers[index];
    uint64_t done = 0;
    const auto add_plain_until = [&](uint64_t end) {
      if (done < end) {
        const uint64_t misalignment = (transfer.destination + done) % plain_chunk;
        stretches.push_back({index, {done, end}, plain_chunk, misalignment});
      }
    };
    for (const ScatteredRange& range : transfer.source->scattered_ranges()) {
      add_plain_until(range.begin);
      stretches.push_back({index, range, range.read_size(large_chunk)});
      done = range.end;
    }
    add_plain_until(transfer.source->size());
  }
  return stretches;
}

/// Calls `copy(transfer, offset, size)` for each chunk, on all threads.
void for_each_chunk(std::span<const Transfer> transfers, const Execution& execution,
                    uint64_t plain_chunk,
                    const std::function<void(size_t, uint64_t, uint64_t)>& copy) {
  const std::vector<Stretch> stretches = plan_stretches(transfers, execution, plain_chunk);
  std::vector<uint64_t> chunk_counts;
  for (const auto& [source, range, chunk_bytes, lacks] : stretches) {
    chunk_counts.push_back(divide_up(lacks + range.end - range.begin, chunk_bytes));
  }
  parallel_for_each_part(chunk_counts, execution, [&](size_t index, uint64_t chunk) {
    const auto& [source, range, chunk_bytes, lacks] = stretches[index];
    const uint64_t begin = range.begin + (chunk == 0 ? 0 : chunk * chunk_bytes - lacks);
    const uint64_t end = std::min(range.end, range.begin + (chunk + 1) * chunk_bytes - lacks);
    copy(source, begin, end - begin);
  });
}

}  // namespace

void copy_to_file(const ByteSource& source, OutputFile& file, const Execution& execution,
                  ProgressMeter& meter) {
  file.reserve(source.size());
  const std::array transfers = {Transfer{&source}};
  for_each_chunk(transfers, execution, kChunkBytes, [&](size_t, uint64_t offset, uint64_t size) {
    const Scratch buffer(size);
    source.read(offset, buffer.bytes());
    // A write locks the file, so a long one would keep the other threads waiting.
    for (uint64_t done = 0; done < size;) {
      const uint64_t length = std::min(size - done, kChunkBytes - (offset + done) % kChunkBytes);
      file.write(offset + done, buffer.bytes().subspan(done, length));
      done += length;
    }
    meter.advance(size);
  });
}

void copy_to_memory(std::span<const SourcePtr> sources, std::span<const Bytes> buffers,
                    const Execution& execution) {
  uint64_t total = 0;
  std::vector<Transfer> transfers;
  for (size_t index = 0; index < sources.size(); ++index) {
    if (index >= buffers.size() || buffers[index].size() != sources[index]->size()) {
      throw Error(ErrorCode::InvalidArgument, "a buffer is not of its tensor's size");
    }
    total += buffers[index].size();
    transfers.push_back({sources[index].get(), reinterpret_cast<uintptr_t>(buffers[index].data())});
  }
  ProgressMeter meter(execution, "reading", total);
  const auto copy = [&](size_t index, uint64_t offset, uint64_t size) {
    sources[index]->read(offset, buffers[index].subspan(offset, size));
    meter.advance(size);
  };
  for_each_chunk(transfers, execution, kHugePageBytes, copy);
}

}  // namespace graftwork
