#include <algorithm>

#include "graftwork/base/checked.h"
#include "graftwork/tensor/source.h"

namespace graftwork {
namespace {

// Small enough to stay in a core's cache from the read to the write. Chunks are aligned in the
// output, whatever tensors they cut through, which lets the kernel use large pages for the file.
constexpr uint64_t kChunkBytes = uint64_t{512} << 10;

}  // namespace

void copy_to_file(const ByteSource& source, OutputFile& file, const Execution& execution,
                  ProgressMeter& meter) {
  file.reserve(source.size());
  parallel_for(divide_up(source.size(), kChunkBytes), execution, [&](uint64_t chunk) {
    const uint64_t offset = chunk * kChunkBytes;
    const Scratch buffer(std::min(kChunkBytes, source.size() - offset));
    source.read(offset, buffer.bytes());
    file.write(offset, buffer.bytes());
    meter.advance(buffer.bytes().size());
  });
}

}  // namespace graftwork
