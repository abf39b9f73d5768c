#pragma once

#include <functional>
#include <string>

#include "graftwork/tensor/source.h"

// The sorted table in which TensorFlow keeps a checkpoint's index, and all of a V1 checkpoint:
// blocks of entries, a block that lists those, and a footer that points to it.
namespace graftwork::tf {

bool is_table(const ByteSource& file);

/// Visits each entry in order, after checking its block. A value in a block that is not compressed
/// stays in the file.
void for_each_entry(
    const SourcePtr& file,
    const std::function<void(const std::string& key, const SourcePtr& value)>& visit);

}  // namespace graftwork::tf
