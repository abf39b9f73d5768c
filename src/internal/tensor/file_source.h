#pragma once

#include <optional>

#include "graftwork/tensor/source.h"
#include "internal/base/file.h"
#include "internal/base/output_file.h"
#include "internal/base/parallel.h"

namespace graftwork {

SourcePtr file_source(std::shared_ptr<const InputFile> file);

struct FileRange {
  std::shared_ptr<const InputFile> file;
  uint64_t offset = 0;
};

/// Where the bytes lie, if they lie in a file as they are.
std::optional<FileRange> file_range_of(const ByteSource& source);

/// A source of known size whose reads throw `reason`.
SourcePtr unreadable_source(uint64_t size, Error reason);

/// Streams `source` into `file` on all threads, through one small buffer each.
void copy_to_file(const ByteSource& source, OutputFile& file, const Execution& execution,
                  ProgressMeter& meter);

}  // namespace graftwork
