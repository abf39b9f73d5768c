#pragma once

#include <fcntl.h>
#include <unistd.h>

#include "internal/base/channel.h"

namespace graftwork::worker {

/// A worker's end of its `HelperProcess`.
inline constexpr Channel kLibrary(kHelperDescriptor);

inline void silence_errors() { ::dup2(::open("/dev/null", O_WRONLY | O_CLOEXEC), STDERR_FILENO); }

}  // namespace graftwork::worker
