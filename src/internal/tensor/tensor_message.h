#pragma once

#include "graftwork/tensor/tensor.h"
#include "internal/base/channel.h"

namespace graftwork {

/// One frame, read piece by piece. If a read throws, the channel is of no more use.
void send_source(const Channel& channel, const ByteSource& bytes);

/// The message {"dtype": name, "shape"}, and then the bytes as by `send_source`.
void send_tensor(const Channel& channel, const Tensor& tensor);

/// The bytes go from the socket straight into the tensor's memory.
Tensor receive_tensor(const Channel& channel);

}  // namespace graftwork
